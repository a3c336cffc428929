#include "base/secret_values.h"

#include <string.h>

#include "base/secrets.h"
#include "base/text.h"

/* A shorter value would match by chance all through a log. */
enum { SHORTEST_BARE = 6, SHORTEST_CUT = 8 };

static tg_secret_values known;

tg_secret_values *tg_secret_values_known(void) {
    return &known;
}

static void add(const char *value) {
    for (const char *each = known.values; each < known.values + known.size; each += strlen(each) + 1)
        if (strcmp(each, value) == 0)
            return;
    size_t size = strlen(value) + 1;
    if (size > sizeof known.values - known.size)
        return;
    memcpy(known.values + known.size, value, size);
    known.size += size;
    known.starts_one[(unsigned char)value[0]] = true;
}

/* As it is, and as Python's repr and JSON spell it. */
static void learn_piece(tg_span piece) {
    char plain[TG_SECRET_LONGEST + 1], spelled[TG_SECRET_LONGEST + 1];
    if (piece.start == piece.end)
        return;
    TG_FORMAT(plain, "%.*s", (int)(piece.end - piece.start), piece.start);
    for (const char *quote = "'\""; *quote; quote++) {
        tg_text text = TG_TEXT(spelled);
        bool is_short = strlen(plain) < SHORTEST_BARE;
        tg_text_add_bytes(&text, quote, is_short);
        for (const char *at = plain; *at; at++)
            tg_text_add(&text, "%s%c", *at == '\\' || *at == *quote ? "\\" : "", *at);
        tg_text_add_bytes(&text, quote, is_short);
        add(spelled);
        if (!is_short)
            add(plain);
    }
}

void tg_secret_values_learn(tg_span value) {
    /* A terminal changes the ends of a key's lines. */
    for (tg_span piece = {value.start, value.start}; piece.end < value.end; piece.start = piece.end) {
        piece.start += strchr("\r\n", *piece.start) != NULL;
        for (piece.end = piece.start; piece.end < value.end && !strchr("\r\n", *piece.end) &&
                                      piece.end - piece.start < TG_SECRET_LONGEST;)
            piece.end++;
        learn_piece(piece);
    }
    /* The job may take apart `user:password`, `Bearer token` or a webhook's path, and print only the last. */
    tg_span last = {value.end, value.end};
    while (last.start > value.start && !strchr(": /\n", last.start[-1]))
        last.start--;
    if (last.start > value.start && last.end - last.start >= SHORTEST_BARE && !tg_span_find(value, "\n"))
        learn_piece(last);
}

tg_span tg_secret_values_find(tg_span text, bool *is_cut) {
    *is_cut = false;
    for (const char *at = text.start; known.size && at < text.end; at++) {
        if (!known.starts_one[(unsigned char)*at])
            continue;
        size_t longest = 0, left = (size_t)(text.end - at), length;
        for (const char *each = known.values; each < known.values + known.size; each += length + 1) {
            length = strlen(each);
            if (length > longest && *each == *at && memcmp(each, at, length < left ? length : left) == 0)
                longest = length;
        }
        *is_cut = longest > left;
        if (longest)
            return (tg_span){at, *is_cut ? text.end : at + longest};
    }
    return (tg_span){text.end, text.end};
}

/* Passes on all but the start of a value at the text's end, and returns that. */
static tg_span pass_whole(tg_span text, tg_secret_sink *sink, void *context) {
    for (bool is_cut;;) {
        tg_span found = tg_secret_values_find(text, &is_cut);
        if (found.start > text.start)
            sink(context, text.start, (size_t)(found.start - text.start));
        if (is_cut || found.start == text.end)
            return found;
        sink(context, TG_SECRET_MASK, strlen(TG_SECRET_MASK));
        text.start = found.end;
    }
}

void tg_secret_filter_pass(tg_secret_filter *filter, const char *bytes, size_t size, tg_secret_sink *sink,
                           void *context) {
    if (!size && filter->held) {
        bool is_telling = filter->held >= SHORTEST_CUT;
        sink(context, is_telling ? TG_SECRET_MASK : filter->bytes,
             is_telling ? strlen(TG_SECRET_MASK) : filter->held);
        filter->held = 0;
    }
    for (size_t piece; size; bytes += piece, size -= piece) {
        tg_span text = {bytes, bytes + (piece = size)};
        if (filter->held) {
            piece = size < sizeof filter->bytes - filter->held ? size : sizeof filter->bytes - filter->held;
            memcpy(filter->bytes + filter->held, bytes, piece);
            text = (tg_span){filter->bytes, filter->bytes + filter->held + piece};
        }
        tg_span rest = pass_whole(text, sink, context);
        filter->held = (size_t)(rest.end - rest.start);
        memmove(filter->bytes, rest.start, filter->held);
    }
}
