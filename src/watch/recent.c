#include "watch/recent.h"

#include <string.h>

#include "base/text.h"

/* An error is followed by a burst of others; in one, the first lines say most. */
static const double burst_seconds = 10;

void tg_recent_add_gauge(tg_recent *recent, tg_gauge_kind kind, tg_gauge gauge) {
    recent->samples[kind][recent->counts[kind]++ % TG_RECENT_SAMPLES] = gauge;
}

void tg_recent_add_line(tg_recent *recent, const char *line, double now) {
    if (recent->lines[0].text[0] && now - recent->lines[0].time < burst_seconds)
        return;
    memmove(recent->lines, recent->lines + 1, sizeof recent->lines - sizeof recent->lines[0]);
    recent->lines[TG_RECENT_LINES - 1].time = now;
    tg_text text = TG_TEXT(recent->lines[TG_RECENT_LINES - 1].text);
    tg_text_add_clean(&text, line, strcspn(line, "\n"));
}

void tg_recent_report(const tg_recent *recent, double since, tg_readings *readings) {
    for (int kind = 0; kind < TG_GAUGE_COUNT; kind++)
        for (int i = 0; i < TG_RECENT_SAMPLES; i++)
            tg_gauge_keep_fuller(&readings->gauges[kind], recent->samples[kind][i]);
    tg_text log = TG_TEXT(readings->system_log);
    for (int i = 0; i < TG_RECENT_LINES; i++)
        if (recent->lines[i].text[0] && recent->lines[i].time >= since)
            tg_text_add(&log, "%s\n", recent->lines[i].text);
}
