#include "doctor/doctor.h"

#include "doctor/advisories.h"
#include "doctor/parts.h"
#include "doctor/records.h"
#include "doctor/system.h"

void tg_doctor_instant(const tg_doctor_request *request, tg_checkup *checkup) {
    tg_exam exam = {.request = request, .checkup = checkup, .quiet = true};
    tg_system_state state = tg_system_read(request->folder);
    tg_cpu_identity cpu = tg_health_cpu();
    tg_memory_errors errors = tg_health_memory_errors();
    tg_system_judge(&exam, &state);
    tg_advisories_judge(&exam, &cpu);
    tg_records_judge_ecc(&exam, &errors, &errors);
}

void tg_doctor_test(tg_part part, const tg_doctor_request *request, tg_checkup *checkup) {
    tg_exam exam = {.request = request, .checkup = checkup};
    if (part == TG_PART_INSTALL) {
        tg_system_state state = tg_system_read(request->folder);
        tg_system_judge(&exam, &state);
        tg_install_test(&exam);
        return;
    }
    if (part == TG_PART_CPU) {
        tg_cpu_identity cpu = tg_health_cpu();
        tg_advisories_judge(&exam, &cpu);
        tg_cpu_test(&exam);
    } else if (part == TG_PART_RAM) {
        tg_memory_errors before = tg_health_memory_errors();
        tg_ram_test(&exam);
        tg_memory_errors after = tg_health_memory_errors();
        tg_records_judge_ecc(&exam, &before, &after);
    } else {
        tg_gpu_test(&exam);
    }
    tg_records_check_log(&exam, part);
}
