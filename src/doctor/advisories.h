/* Makers' advisories on CPUs, which rules/advisories.json holds (docs/reference/rules.md has the format). */
#pragma once

#include "doctor/exam.h"
#include "os/health.h"

extern const char tg_advisories_json[];

/* Warns only where newer microcode is there to be had. Pure. */
void tg_advisories_judge(const tg_exam *exam, const tg_cpu_identity *cpu);
