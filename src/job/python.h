/* The few functions of Python's stable ABI that the library calls. We link to no Python, and find them in the
 * process. Objects are plain pointers here. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/compiler.h"

typedef struct { /* PyMethodDef */
    const char *name;
    void (*function)(void);
    int flags;
    const char *documentation;
} tg_python_method;

enum { TG_PYTHON_KEYWORDS = 3, TG_PYTHON_NO_ARGUMENTS = 4 }; /* a method's flags */

typedef int tg_python_audit_hook(const char *event, void *arguments, void *unused);

typedef struct {
    void *(*make_function)(tg_python_method *method, void *held, void *module);
    void *(*call)(void *function, void *arguments, void *keywords);
    void *(*call_with)(void *function, ...);                /* objects, and then NULL */
    void *(*call_plainly)(void *function, void *arguments); /* which may be NULL */
    void *(*build)(const char *format, ...);
    void *(*make_bool)(long value);
    void *(*make_bytes)(const char *bytes, ptrdiff_t size);
    void *(*attribute)(void *object, const char *name);
    void *(*dict_item)(void *dict, const char *key);
    void *(*frame)(void);
    int (*is_true)(void *object);
    int (*is_running)(void);
    ptrdiff_t (*size)(void *object);
    void *(*tuple_item)(void *tuple, ptrdiff_t at);
    int64_t (*as_number)(void *number);
    int (*encode_path)(void *path, void **bytes);
    const char *(*as_text)(void *bytes);
    void (*retain)(void *object);
    void (*release)(void *object); /* accepts NULL */
    void (*clear_error)(void);
    void *(*leave)(void); /* lets other threads run */
    void (*enter)(void *thread);
    int (*add_audit_hook)(tg_python_audit_hook *hook, void *unused);
    int (*at_exit)(void (*function)(void));
    void (*type_modified)(void *type);
} tg_python_api;

extern tg_python_api tg_python;

/* Fills that in, before anything else here is used. False if this process lacks any of them. */
TG_EXPORT int tg_python_find_api(void);
