/* Built-in functions that stand in for Python's own, such as time.time and open
 * (python/trainguard/_core/stand_ins.py). Unlike a function written in Python, one adds no frame to a
 * traceback, never binds as a method, and costs next to nothing while it has nothing to do. Call all of these
 * with the GIL. */
#pragma once

#include "base/compiler.h"

typedef enum {
    TG_STAND_IN_IN_TOP,      /* it calls the handler in a top, and else the original */
    TG_STAND_IN_ALWAYS,      /* it calls the handler */
    TG_STAND_IN_AFTER_WRITE, /* it calls the original, and hands on the result if that opened a file of the
                                job's for writing */
} tg_stand_in_mode;

/* Returns a new reference. `module` is a module object for this stand-in alone, and
 * `module_name` its name. The caller keeps the objects and texts alive for good. */
TG_EXPORT void *tg_job_stand_in(void *original, void *handler, void *module, void *module_name,
                                const char *name, const char *documentation, int mode);
/* Call it after a stand-in has been put into the dictionary of a built-in type. */
TG_EXPORT void tg_job_type_changed(void *type);
