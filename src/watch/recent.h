/* The last stretch of an attempt: samples of the machine, of which only the newest are kept. Pure. */
#pragma once

#include "model/readings.h"

enum { TG_RECENT_SAMPLES = 5, TG_RECENT_LINES = 8 };

/* Zero it to start. */
typedef struct {
    tg_gauge samples[TG_GAUGE_COUNT][TG_RECENT_SAMPLES];
    unsigned counts[TG_GAUGE_COUNT];
    struct {
        double time;
        char text[240];
    } lines[TG_RECENT_LINES];
} tg_recent;

void tg_recent_add_gauge(tg_recent *recent, tg_gauge_kind kind, tg_gauge gauge);
/* A line of the system's log. It is cleaned here. */
void tg_recent_add_line(tg_recent *recent, const char *line, double now);
/* Fills in the gauges, and the lines that came after `since`. */
void tg_recent_report(const tg_recent *recent, double since, tg_readings *readings);
