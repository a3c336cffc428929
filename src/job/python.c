#include "job/python.h"

#include <string.h>

#include "os/memory.h"

tg_python_api tg_python;

int tg_python_find_api(void) {
    /* In the order of the struct. */
    static const char *const names[] = {"PyCFunction_NewEx",
                                        "PyObject_Call",
                                        "PyObject_CallFunctionObjArgs",
                                        "PyObject_CallObject",
                                        "Py_BuildValue",
                                        "PyBool_FromLong",
                                        "PyBytes_FromStringAndSize",
                                        "PyObject_GetAttrString",
                                        "PyDict_GetItemString",
                                        "PyEval_GetFrame",
                                        "PyObject_IsTrue",
                                        "Py_IsInitialized",
                                        "PyObject_Size",
                                        "PyTuple_GetItem",
                                        "PyLong_AsLongLong",
                                        "PyUnicode_FSConverter",
                                        "PyBytes_AsString",
                                        "Py_IncRef",
                                        "Py_DecRef",
                                        "PyErr_Clear",
                                        "PyEval_SaveThread",
                                        "PyEval_RestoreThread",
                                        "PySys_AddAuditHook",
                                        "Py_AtExit",
                                        "PyType_Modified"};
    void *found[TG_COUNT(names)];
    _Static_assert(sizeof found == sizeof tg_python, "each function has its name");
    for (size_t at = 0; at < TG_COUNT(names); at++)
        if (!(found[at] = tg_memory_find_symbol(names[at])))
            return false;
    memcpy(&tg_python, found, sizeof found);
    return true;
}
