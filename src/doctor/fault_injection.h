/* The seam through which a test makes healthy hardware misbehave. It only damages what is being tested, or
 * the child that tests it: the doctor has to notice by its usual means. */
#pragma once

#include <stdbool.h>

#define TG_FAULT_INJECTION_VARIABLE "TRAINGUARD_DOCTOR_FAULT"

/* "KIND" or "KIND@CPU", or NULL. */
const char *tg_fault_injection_setting(void);
/* Whether that kind is asked for, on the CPU that this thread is on. */
bool tg_fault_injection_wants(const char *kind);
/* Crashes or spins for good, if one of these kinds is asked for. */
void tg_fault_injection_process(const char *crash, const char *hang);
