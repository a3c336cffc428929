/* For the tests of reading and diagnosis: a log's text to its verdict. */
#pragma once

#include "check.h"
#include "diagnose/diagnose.h"
#include "evidence/reader.h"

/* The result lasts until the next call. */
static inline const tg_evidence *read_in_pieces(const void *bytes, size_t size, size_t piece) {
    static tg_evidence evidence;
    tg_reader *reader = tg_reader_new();
    CHECK(reader);
    for (size_t at = 0; at < size; at += piece)
        tg_reader_feed(reader, (const char *)bytes + at, size - at < piece ? size - at : piece);
    memcpy(&evidence, tg_reader_finish(reader), sizeof evidence);
    tg_reader_free(reader);
    return &evidence;
}

static inline const tg_evidence *read_text(const char *log) {
    return read_in_pieces(log, strlen(log), 1 << 16);
}

/* The result lasts until the next call. */
static inline const tg_verdict *explain(const char *log, const tg_outcome *outcome) {
    static tg_verdict verdict;
    tg_diagnose(read_text(log), outcome, &verdict);
    return &verdict;
}

#define CHECK_CAUSE(verdict, name) check_cause(__FILE__, __LINE__, verdict, name)

static inline void check_cause(const char *file, int line, const tg_verdict *verdict, const char *name) {
    if (strcmp(tg_cause_name(verdict->cause), name) != 0)
        check_failed(file, line, name, tg_cause_name(verdict->cause));
}
