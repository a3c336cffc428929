/* The frame of a plot over a run's time, in SVG. Labels are placed by percentages and only the curves are
 * stretched, so that text keeps its size at any width, with no script. */
#pragma once

#include "report/story.h"

/* The curves' own coordinates. */
enum { TG_PLOT_WIDTH = 2000, TG_PLOT_HEIGHT = 1000 };

typedef enum { TG_UNIT_PLAIN, TG_UNIT_COUNT, TG_UNIT_BYTES, TG_UNIT_PERCENT, TG_UNIT_CELSIUS } tg_unit;

typedef struct {
    tg_unit unit;
    bool is_logarithmic;
    double low, high, tick; /* on a logarithmic scale, exponents of ten */
} tg_scale;

/* Returns a scale with round ends around the values. A logarithmic scale needs values above 0. */
tg_scale tg_scale_fit(tg_unit unit, double low, double high, bool is_logarithmic);
int tg_plot_y(const tg_scale *scale, double value);
int tg_plot_x(const tg_story *story, double time);
/* Returns where a time is on the plot, in percent of its width. */
double tg_plot_share(const tg_story *story, double time);

/* What these add goes into an <svg> without a viewBox. */
void tg_plot_add_scale(tg_page *page, const tg_scale *scale);
void tg_plot_add_times(tg_page *page, const tg_story *story);
