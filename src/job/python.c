#include "job/python.h"

#include <string.h>

#include "os/memory.h"

tg_python_api tg_python;

int tg_python_find_api(void) {
#define SYMBOL(result, name, parameters, symbol) #symbol,
    static const char *const names[] = {TG_PYTHON_FUNCTIONS(SYMBOL)};
    void *found[TG_COUNT(names)];
    for (size_t at = 0; at < TG_COUNT(names); at++)
        if (!(found[at] = tg_memory_find_symbol(names[at])))
            return false;
    memcpy(&tg_python, found, sizeof found);
    return true;
}

int64_t tg_python_number_argument(void *arguments, ptrdiff_t at) {
    void *number = tg_python.tuple_item(arguments, at);
    int64_t value = number ? tg_python.as_number(number) : -1;
    tg_python.clear_error();
    return value;
}
