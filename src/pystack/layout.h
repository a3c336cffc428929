/* Where each version of 64-bit CPython keeps what python_stack.c reads. */
#pragma once

#include "pystack/stack.h"

typedef enum {
    TG_PY_FIRST_THREAD, /* in PyInterpreterState */
    TG_PY_THREAD_NEXT,  /* in PyThreadState */
    TG_PY_THREAD_HANDLE,
    TG_PY_THREAD_NATIVE_ID, /* 0 before 3.11 */
    TG_PY_THREAD_FRAME,     /* in 3.11 and 3.12, a _PyCFrame that points to it */
    TG_PY_FRAME_PREVIOUS,   /* in PyFrameObject, or from 3.11 _PyInterpreterFrame */
    TG_PY_FRAME_CODE,
    TG_PY_FRAME_INSTRUCTION,
    TG_PY_FRAME_OWNER, /* 0 before 3.11 */
    TG_PY_CODE_FILE,   /* in PyCodeObject */
    TG_PY_CODE_NAME,
    TG_PY_CODE_LINES,
    TG_PY_CODE_FIRST_LINE,
    TG_PY_CODE_INSTRUCTIONS, /* 0 before 3.11 */
    TG_PY_ASCII_SIZE,        /* of PyASCIIObject */
    TG_PY_FIELD_COUNT
} tg_python_field;

/* The same in every version. */
enum { TG_PY_OBJECT_LENGTH = 16, TG_PY_STRING_STATE = 32, TG_PY_BYTES_DATA = 32 };

typedef struct {
    int minor;
    uint32_t offset[TG_PY_FIELD_COUNT];
} tg_python_layout;

/* Safe in a signal handler. False for an interpreter that we do not know. */
bool tg_python_layout_find(int64_t pid, const tg_python_root *root, tg_python_layout *layout);
