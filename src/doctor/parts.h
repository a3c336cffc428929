/* The tests and checks of each part, which tg_doctor_test and tg_doctor_instant are made of. */
#pragma once

#include "doctor/gpu_survey.h"

void tg_install_test(const tg_exam *exam);
void tg_cpu_test(const tg_exam *exam);
void tg_ram_test(const tg_exam *exam);
void tg_gpu_test(const tg_exam *exam);

/* Looks for GPUs in a child. `survey` is usable however that ends. */
tg_child_end tg_gpu_survey_take(const tg_exam *exam, double seconds, tg_gpu_survey *survey);
