#include "report/plot.h"

#include <math.h>

enum { MINUTE = 60, HOUR = 3600, DAY = 86400, MOST_TIMES = 8, MOST_INTERVALS = 4 };

static double round_up(double step) {
    double power = pow(10, floor(log10(step))), leading = step / power;
    return power * (leading <= 1 ? 1 : leading <= 2 ? 2 : leading <= 5 ? 5 : 10);
}

tg_scale tg_scale_fit(tg_unit unit, double low, double high, bool is_logarithmic) {
    if (is_logarithmic) {
        low = log10(low);
        high = log10(high);
    }
    /* Labels have four digits, and must differ. */
    double least = unit == TG_UNIT_PLAIN ? fmax(fabs(high) / 50, 1e-30) : MOST_INTERVALS;
    double range = fmax(high - low, high == 0 && low == 0 ? 1 : least);
    double tick = is_logarithmic ? (range < 2.5 ? 0.5 : ceil(range / MOST_INTERVALS))
                                 : round_up(range / (MOST_INTERVALS + 1));
    tick = unit == TG_UNIT_PERCENT ? 50 : unit == TG_UNIT_CELSIUS ? round_up(range / 3) : tick;
    double margin = is_logarithmic ? range / 25 : 0;
    tg_scale scale = {unit, is_logarithmic, low - margin, high + margin, tick};
    if (!is_logarithmic) {
        scale.low = floor(low / tick) * tick;
        scale.high = fmax(ceil(high / tick) * tick, scale.low + tick);
    }
    return scale;
}

static double height_of(const tg_scale *scale, double position) {
    return fmax(0, fmin(1, (scale->high - position) / (scale->high - scale->low)));
}

int tg_plot_y(const tg_scale *scale, double value) {
    return (int)round(TG_PLOT_HEIGHT * height_of(scale, scale->is_logarithmic ? log10(value) : value));
}

double tg_plot_share(const tg_story *story, double time) {
    const tg_account *account = &story->account;
    return 100 * fmax(0, fmin(1, (time - account->start) / fmax(account->end - account->start, 0.001)));
}

int tg_plot_x(const tg_story *story, double time) {
    return (int)round(tg_plot_share(story, time) * TG_PLOT_WIDTH / 100);
}

static tg_figure label_of(const tg_scale *scale, double value) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    static const char *const units[] = {"", "", "B", "%", "°C"};
    double size = scale->is_logarithmic ? value : fmax(fabs(scale->low), fabs(scale->high));
    size_t prefix = 0;
    for (; size >= 1000 && size < 1e15; prefix++) {
        size /= 1000;
        value /= 1000;
    }
    tg_figure label = {"0"};
    if (value != 0)
        TG_FORMAT(label.text, "%.4g%s%s%s", value, scale->unit == TG_UNIT_BYTES ? " " : "", prefixes[prefix],
                  units[scale->unit]);
    return label;
}

void tg_plot_add_scale(tg_page *page, const tg_scale *scale) {
    double first = ceil(scale->low / scale->tick - 1e-6);
    for (int i = 0; i <= 2 * MOST_INTERVALS; i++) {
        double position = (first + i) * scale->tick;
        if (position > scale->high + scale->tick / 1000)
            break;
        if (scale->is_logarithmic && position != floor(position))
            position = floor(position) + log10(3);
        double y = 100 * height_of(scale, position);
        tg_page_add(page,
                    "<line class=\"grid\" x2=\"100%%\" y1=\"%.1f%%\" y2=\"%.1f%%\"/>"
                    "<text class=\"value\" x=\"-8\" y=\"%.1f%%\">%s</text>",
                    y, y, y, label_of(scale, scale->is_logarithmic ? pow(10, position) : position).text);
    }
}

static double time_tick(double length) {
    static const double ticks[] = {0.1,        0.2,        0.5,         1,           2,
                                   5,          10,         15,          30,          MINUTE,
                                   2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, HOUR / 2.,
                                   HOUR,       2 * HOUR,   3 * HOUR,    6 * HOUR,    12 * HOUR};
    for (size_t i = 0; i < TG_COUNT(ticks); i++)
        if (length / ticks[i] < MOST_TIMES)
            return ticks[i];
    return DAY * round_up(length / DAY / MOST_TIMES);
}

/* A short run is measured from its start, and a long one by the clock. */
void tg_plot_add_times(tg_page *page, const tg_story *story) {
    double start = story->account.start, length = story->account.end - start, tick = time_tick(length);
    double origin = tick < MINUTE ? start : -tg_story_zone(start), first = ceil((start - origin) / tick);
    tg_page_add(page, "<svg class=\"times\" y=\"100%%\"><line x2=\"100%%\"/>");
    for (int i = 0; i <= MOST_TIMES && origin + (first + i) * tick <= start + length; i++) {
        double offset = (first + i) * tick, time = origin + offset, x = tg_plot_share(story, time);
        /* The hour more keeps a date right when summer time has ended since the start. */
        tg_figure label = tick > 2 * DAY           ? tg_story_time(time + HOUR, TG_TIME_DATE)
                          : fmod(offset, DAY) == 0 ? tg_story_time(time + HOUR, TG_TIME_DAY)
                                                   : tg_story_time(time, TG_TIME_MINUTE);
        if (tick < MINUTE)
            TG_FORMAT(label.text, "%g s", offset);
        bool is_minor = length / tick >= 4 && fmod(first + i, 2) != 0;
        tg_page_add(page,
                    "<line x1=\"%.2f%%\" x2=\"%.2f%%\" y2=\"4\"/><text%s x=\"%.2f%%\" y=\"18\">%s</text>", x,
                    x, is_minor ? " class=\"minor\"" : "", x, label.text);
    }
    tg_page_add(page, "</svg>");
}
