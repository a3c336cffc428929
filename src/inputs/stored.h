/* A run's inputs on the disk, for a later supervisor: kept-inputs/index.json, and a copy of each file under
 * its digest (docs/reference/formats.md). Of a file that may hold a secret, neither copy nor digest is
 * stored. */
#pragma once

#include "inputs/table.h"
#include "inputs/variables.h"

typedef struct {
    tg_inputs_table *table;
    bool exists; /* an earlier supervisor stored one */
    tg_inputs_variables variables;
    tg_inputs_is_kept *is_kept;
    int32_t edited_attempt; /* the newest that took edits, or 0 */
    char edits[300];        /* what those were, as a clause */
    /* For each entry, what has become of it; see stored.c. */
    uint8_t fates[TG_INPUTS_FILES];
} tg_inputs_record;

/* Fills an empty record from the folder that holds this node's attempts. It stays empty where there
 * is none. */
bool tg_inputs_load(tg_inputs_record *record, const char *node_folder, tg_error *error);
/* Notes the variables that new entries mention, and stores all. The job may add to the table meanwhile. A
 * copy that finds no room is left out. */
bool tg_inputs_store(tg_inputs_record *record, const char *node_folder, tg_error *error);
