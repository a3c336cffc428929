/* Turns a file's contents into a tg_verify_result, and sums the results of a folder's parts. */
#pragma once

#include "formats/contents.h"

/* The sum of nothing. */
#define TG_RESULT_START(of_format) ((tg_verify_result){.format = (of_format), .sound = true})

/* `name`, unless NULL, replaces the names of the tensors. */
void tg_result_conclude(tg_verify_result *result, const tg_contents *contents, const char *name);
/* Adds `part`, whose reason is put after "LABEL: ". */
void tg_result_add(tg_verify_result *sum, const tg_verify_result *part, const char *label);
/* Adds a finding that makes the sum unsound. */
void tg_result_note(tg_verify_result *sum, tg_verify_state state, const char *format, ...) TG_PRINTF(3, 4);
