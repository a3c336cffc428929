#include "base/error.h"

#include "base/text.h"

bool tg_fail(tg_error *error, tg_error_kind kind, const char *format, ...) {
    if (!error)
        return false;
    error->kind = kind;
    tg_text text = TG_TEXT(error->text);
    TG_TEXT_ADD_ARGUMENTS(&text, format);
    return false;
}

bool tg_fail_no_memory(tg_error *error) {
    return tg_fail(error, TG_ERROR_NO_MEMORY, "out of memory");
}

bool tg_error_context(tg_error *error, const char *format, ...) {
    if (!error)
        return false;
    tg_error inner = *error;
    tg_text text = TG_TEXT(error->text);
    TG_TEXT_ADD_ARGUMENTS(&text, format);
    tg_text_add(&text, ": %s", inner.text);
    return false;
}
