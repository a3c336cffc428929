/* The secrets that this process knows by value, from the job's command and variables. A job may print one
 * with no name beside it. Learn them before any thread starts. */
#pragma once

#include "base/secret_names.h"

enum { TG_SECRET_LONGEST = 1024 };

/* Plain data, so that a helper can be sent it. Values past its size are not learned. */
typedef struct {
    size_t size;
    char values[64 * TG_SECRET_LONGEST]; /* each ends in NUL */
    bool starts_one[256];                /* by first byte */
} tg_secret_values;

tg_secret_values *tg_secret_values_known(void);
/* Also learns the forms in which it is likely to be printed. */
void tg_secret_values_learn(tg_span value);
/* Where the first known value in `text` is; else both ends are at the text's. One that the text's end cuts
 * short counts, and sets `*is_cut`. */
tg_span tg_secret_values_find(tg_span text, bool *is_cut);

/* Masks them in a stream that comes in pieces. It starts zeroed. */
typedef struct {
    size_t held; /* what may be the start of one */
    char bytes[4 * TG_SECRET_LONGEST];
} tg_secret_filter;

typedef void tg_secret_sink(void *context, const char *bytes, size_t size);

/* A `size` of 0 ends the stream. */
void tg_secret_filter_pass(tg_secret_filter *filter, const char *bytes, size_t size, tg_secret_sink *sink,
                           void *context);
