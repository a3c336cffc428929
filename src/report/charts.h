/* The figures of the HTML report. All but the last share the run's time as their axis. */
#pragma once

#include "report/story.h"

void tg_charts_add_timeline(tg_page *page, const tg_story *story);
/* Adds the charts for which there are samples. */
void tg_charts_add_samples(tg_page *page, const tg_story *story);
/* Where the time went: a bar, and a table that is its legend. */
void tg_charts_add_account(tg_page *page, const tg_story *story);
