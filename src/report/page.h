/* A document being written, in HTML or in GitHub's Markdown. Whatever comes from a job or a journal goes in
 * through the calls that take `text`: they clean it, scrub it, and see to it that it stays text. */
#pragma once

#include "base/text.h"
#include "report/scrub.h"

typedef enum { TG_PAGE_HTML, TG_PAGE_MARKDOWN } tg_page_form;

/* Set the first three and zero the rest. The caller frees `data`. */
typedef struct {
    tg_page_form form;
    tg_scrubber *scrubber;
    size_t longest; /* a longer text loses its middle */
    char *data;
    size_t length, capacity;
    bool failed; /* memory ran out */
} tg_page;

/* Markup, and words and figures of our own. */
void tg_page_add(tg_page *page, const char *format, ...) TG_PRINTF(2, 3);
/* A sentence, in which `this` is code. In Markdown it must not start a line. */
void tg_page_prose(tg_page *page, const char *text);
void tg_page_code(tg_page *page, const char *text);
/* Whole lines, as they are. */
void tg_page_block(tg_page *page, const char *text);
/* Rows as `status` prints them: two blanks, a label of eight columns or none, a blank, a sentence. */
void tg_page_rows(tg_page *page, const char *text);
