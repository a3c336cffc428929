/* `trainguard report`: a run as one HTML page, or as a bug report in Markdown. */
#pragma once

#include "report/story.h"

/* Fills a page that has only its form set. The caller frees its data either way. */
bool tg_document_write(tg_page *page, const tg_story *story, tg_error *error);
/* Whether these are the bytes of a document as we wrote it, which nobody has edited. */
bool tg_document_is_untouched(const char *bytes, size_t size);

/* These add the body of each form, for tg_document_write. */
void tg_document_add_html(tg_page *page, const tg_story *story);
void tg_document_add_markdown(tg_page *page, const tg_story *story);
