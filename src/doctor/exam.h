/* What the doctor's tests share: the request in hand, and how a check is written down. */
#pragma once

#include <stddef.h>

#include "base/text.h"
#include "doctor/doctor.h"

/* It borrows both pointers. */
typedef struct {
    const tg_doctor_request *request;
    tg_checkup *checkup;
    bool quiet; /* only warnings and failures are kept */
} tg_exam;

bool tg_exam_is_stopped(const tg_exam *exam);
void tg_exam_progress(const tg_exam *exam, const char *format, ...) TG_PRINTF(2, 3);
/* Keeps a copy. */
void tg_exam_add(const tg_exam *exam, const tg_check *check);

/* All of these clean their text. */
tg_check tg_check_about(tg_part part, const char *name, const char *subject);
void tg_check_conclude(tg_check *check, tg_check_result result, const char *format, ...) TG_PRINTF(3, 4);
/* Adds a line of evidence, if it fits. */
void tg_check_observe(tg_check *check, const char *format, ...) TG_PRINTF(2, 3);
void tg_check_advise(tg_check *check, const char *format, ...) TG_PRINTF(2, 3);
