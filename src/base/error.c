#include "base/error.h"

#include "base/text.h"

bool tg_fail(tg_error *error, tg_error_kind kind, const char *format, ...) {
    if (!error)
        return false;
    error->kind = kind;
    tg_text text = TG_TEXT(error->text);
    va_list arguments;
    va_start(arguments, format);
    tg_text_add_list(&text, format, arguments);
    va_end(arguments);
    return false;
}

bool tg_error_context(tg_error *error, const char *format, ...) {
    if (!error)
        return false;
    tg_error inner = *error;
    tg_text text = TG_TEXT(error->text);
    va_list arguments;
    va_start(arguments, format);
    tg_text_add_list(&text, format, arguments);
    va_end(arguments);
    tg_text_add(&text, ": %s", inner.text);
    return false;
}
