/* The settings and the room that training needs of the system. */
#pragma once

#include "doctor/exam.h"
#include "model/readings.h"
#include "os/health.h"

typedef struct {
    tg_gauge gauges[TG_GAUGE_COUNT];
    tg_system_settings settings;
    tg_driver_versions driver;
    bool has_nvidia_card; /* looked for only where there is a display timeout */
} tg_system_state;

/* `folder` may be NULL. */
tg_system_state tg_system_read(const char *folder);
/* A quiet exam hears only of what would stop most jobs. Pure. */
void tg_system_judge(const tg_exam *exam, const tg_system_state *state);
