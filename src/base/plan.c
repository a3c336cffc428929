#include "base/plan.h"

const char *tg_route_name(tg_route route) {
    static const char *const names[] = {"from-zero", "adapter", "arguments", "itself", "trial"};
    return names[route];
}

const char *tg_resume_name(tg_resume resume) {
    static const char *const names[] = {"unconfirmed", "exact", "approximate", "confirmed", "failed"};
    return names[resume];
}
