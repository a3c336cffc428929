/* What every C test needs: checks that end the program at the first failure, and seeded random numbers. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition, ""))
#define CHECK_TEXT(text, expected)                                                                           \
    (strcmp(text, expected) == 0 ? (void)0 : check_failed(__FILE__, __LINE__, "expected " #expected, text))
#define CHECK_CONTAINS(text, part)                                                                           \
    (strstr(text, part) ? (void)0 : check_failed(__FILE__, __LINE__, "expected to find " #part, text))
#define RUN(test) (puts(#test), fflush(stdout), test())

static inline _Noreturn void check_failed(const char *file, int line, const char *what, const char *got) {
    fprintf(stderr, "%s:%d: failed: %s\n%s\n", file, line, what, got);
    exit(1);
}

/* A number below `bound`, from a linear congruential generator's high bits. */
static inline uint32_t check_random(uint64_t *seed, uint32_t bound) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*seed >> 33) % bound;
}
