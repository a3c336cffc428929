#include "watch/stack_listing.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { MOST_THREADS = 16384, LINE = 4096, BODY = 256 * 1024, NAMED_THREADS = 12 };

typedef struct {
    int64_t thread;
    bool is_main, written;
    tg_wait wait;
    uint64_t hash;
    char *frames; /* only the first thread with this hash has them */
} entry;

struct tg_stack_listing {
    tg_file file;
    bool failed;
    tg_error error;
    entry entries[MOST_THREADS];
    size_t count, first_unwritten, left_out;
    tg_text body;
    char body_bytes[BODY], last_frame[LINE];
    int repeats;
};

tg_stack_listing *tg_stack_listing_open(const char *path) {
    tg_stack_listing *listing = calloc(1, sizeof *listing);
    if (!listing)
        return NULL;
    listing->file = TG_NO_FILE;
    listing->failed = !tg_file_open(&listing->file, path, TG_OPEN_CREATE, &listing->error);
    listing->body = TG_TEXT(listing->body_bytes);
    return listing;
}

bool tg_stack_listing_close(tg_stack_listing *listing, tg_error *error) {
    bool failed = listing->failed;
    if (failed && error)
        *error = listing->error;
    tg_file_close(&listing->file);
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i].frames);
    free(listing);
    return !failed;
}

static void write_text(tg_stack_listing *listing, const char *text) {
    listing->failed = listing->failed || !tg_file_write(listing->file, text, strlen(text), &listing->error);
}

void tg_stack_listing_line(tg_stack_listing *listing, const char *format, ...) {
    char raw[LINE], clean[LINE + 1];
    tg_text text = TG_TEXT(raw), line = TG_TEXT(clean);
    TG_TEXT_ADD_ARGUMENTS(&text, format);
    tg_text_add_clean(&line, raw, text.length);
    tg_text_add(&line, "\n");
    write_text(listing, clean);
}

static const entry *first_with(const tg_stack_listing *listing, uint64_t hash) {
    for (size_t i = 0; i < listing->count; i++)
        if (listing->entries[i].hash == hash)
            return &listing->entries[i];
    return NULL;
}

bool tg_stack_listing_knows(const tg_stack_listing *listing, uint64_t hash) {
    return first_with(listing, hash) != NULL;
}

static void end_repeats(tg_stack_listing *listing) {
    if (listing->repeats)
        tg_text_add(&listing->body, "    (%d more of that)\n", listing->repeats);
    listing->repeats = 0;
    listing->last_frame[0] = '\0';
}

void tg_stack_listing_add_frame(tg_stack_listing *listing, const char *frame) {
    if (strcmp(frame, listing->last_frame) == 0) {
        listing->repeats++;
        return;
    }
    end_repeats(listing);
    TG_FORMAT(listing->last_frame, "%s", frame);
    tg_text_add(&listing->body, "    ");
    tg_text_add_clean(&listing->body, frame, strlen(frame));
    tg_text_add(&listing->body, "\n");
}

void tg_stack_listing_add_thread(tg_stack_listing *listing, int64_t thread, bool is_main, tg_wait wait,
                                 uint64_t hash) {
    end_repeats(listing);
    if (listing->count < MOST_THREADS) {
        char *frames = tg_stack_listing_knows(listing, hash) ? NULL : malloc(listing->body.length + 1);
        if (frames)
            memcpy(frames, listing->body.data, listing->body.length + 1);
        listing->entries[listing->count++] =
            (entry){.thread = thread, .is_main = is_main, .wait = wait, .hash = hash, .frames = frames};
    } else {
        listing->left_out++;
    }
    listing->body = TG_TEXT(listing->body_bytes);
}

/* Writes `leader` together with the threads that are just like it. */
static void write_group(tg_stack_listing *listing, const entry *leader) {
    tg_text list = TG_TEXT_OF(512);
    int members = 0;
    for (size_t i = listing->first_unwritten; i < listing->count; i++) {
        entry *other = &listing->entries[i];
        if (other->hash != leader->hash || other->wait != leader->wait)
            continue;
        other->written = true;
        if (members++ < NAMED_THREADS)
            tg_text_add(&list, "%s%lld%s", members > 1 ? ", " : "", (long long)other->thread,
                        other->is_main ? " (main)" : "");
    }
    if (members > NAMED_THREADS)
        tg_text_add(&list, " and %d more", members - NAMED_THREADS);
    tg_stack_listing_line(listing, "  thread%s %s: %s", members > 1 ? "s" : "", list.data,
                          tg_wait_words(leader->wait));

    const entry *original = first_with(listing, leader->hash);
    if (original < listing->entries + listing->first_unwritten)
        tg_stack_listing_line(listing, "    the same as thread %lld above", (long long)original->thread);
    else if (original->frames)
        write_text(listing, original->frames);
}

void tg_stack_listing_write_threads(tg_stack_listing *listing) {
    for (size_t i = listing->first_unwritten; i < listing->count; i++)
        if (listing->entries[i].is_main && !listing->entries[i].written)
            write_group(listing, &listing->entries[i]);
    for (size_t i = listing->first_unwritten; i < listing->count; i++)
        if (!listing->entries[i].written)
            write_group(listing, &listing->entries[i]);
    if (listing->left_out)
        tg_stack_listing_line(listing, "  %zu threads left out: a report holds %d", listing->left_out,
                              MOST_THREADS);
    listing->left_out = 0;
    listing->first_unwritten = listing->count;
}
