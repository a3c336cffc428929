/* The parts of the HTML report that tell of attempts and their verdicts. */
#pragma once

#include "report/story.h"

/* A card with the latest verdict of one cause. */
void tg_html_add_trouble(tg_page *page, const tg_story *story, const tg_trouble *trouble);
/* A row for each, which opens to show all that is known of it. */
void tg_html_add_attempts(tg_page *page, const tg_story *story);
