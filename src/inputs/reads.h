/* What a process of the job does to the table of inputs as it reads and writes files. Paths are from the
 * root, and the user's own, but for a package's. Needs no other library. */
#pragma once

#include "inputs/table.h"

typedef struct {
    const char *path;
    tg_inputs_kind kind;
    uint64_t site;
    bool is_peek;  /* a traceback or a backup reads it, which makes it no input */
    bool is_again; /* this process, or a loader's earlier worker, read it here earlier in the training */
} tg_inputs_reading;

/* A Python of the job has started. */
void tg_inputs_on_start(tg_inputs_table *table);
/* A quick test, which spares a data set's files the work of the next. */
bool tg_inputs_may_count(tg_inputs_table *table, const char *path);
/* Records a read that is about to happen. Returns the entry whose content the reader should get in place of
 * the disk's, or NULL. */
const tg_inputs_file *tg_inputs_on_read(tg_inputs_table *table, const tg_inputs_reading *reading);
/* The job is about to write or remove this file. */
void tg_inputs_on_write(tg_inputs_table *table, const char *path);
/* Notes a write to every file that the folder holds. */
void tg_inputs_on_write_folder(tg_inputs_table *table, const char *path);
void tg_inputs_on_rename(tg_inputs_table *table, const char *from, const char *to);
