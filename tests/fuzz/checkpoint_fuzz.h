/* What the targets for checkpoint readers share: verify the input, salvage it, and verify what was written.
 */
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "formats/examine.h"
#include "formats/result.h"
#include "formats/rewrite.h"
#include "fuzz.h"

static inline tg_file fuzz_file(const uint8_t *bytes, size_t size) {
    tg_file file = memfd_create("fuzz", 0);
    CHECK(file >= 0 && tg_file_write(file, bytes, size, NULL));
    return file;
}

static inline void fuzz_examine(tg_contents *contents, const char *name, tg_file file, bool from_front,
                                tg_verify_result *result) {
    *contents = (tg_contents){.path = name, .file = file, .size = (uint64_t)lseek((int)file, 0, SEEK_END)};
    tg_examine(contents, &(tg_verify_options){.threads = 1}, false, from_front);
    tg_result_conclude(result, contents, NULL);
    CHECK((result->state == TG_VERIFY_WHOLE) == !result->reason[0]);
    CHECK(!strpbrk(result->reason, "\n\r\033"));
}

/* Closes the file. */
static inline void fuzz_checkpoint(const char *name, tg_file file, bool from_front) {
    tg_contents contents, rewritten;
    tg_verify_result before, after;
    fuzz_examine(&contents, name, file, from_front, &before);
    tg_file out = fuzz_file(NULL, 0);
    if (contents.indexed && tg_rewrite(&contents, out, NULL)) {
        fuzz_examine(&rewritten, name, out, false, &after);
        CHECK(rewritten.indexed);
        /* Salvage must leave no tensor that lacks its data. */
        if (contents.header)
            CHECK(after.state != TG_VERIFY_DAMAGED && after.tensors == before.tensors - before.damaged.count);
        else if (contents.format != TG_FORMAT_LEGACY)
            CHECK(!after.damaged.count);
        tg_contents_free(&rewritten);
    }
    tg_contents_free(&contents);
    tg_file_close(&out);
    tg_file_close(&file);
}
