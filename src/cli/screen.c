#include "cli/screen.h"

#include <limits.h>
#include <string.h>

bool tg_screen_size(tg_terminal_size *size) {
    *size = (tg_terminal_size){INT_MAX, INT_MAX};
    tg_file output = tg_file_standard(TG_STANDARD_OUTPUT);
    if (!tg_file_is_terminal(output))
        return false;
    if (!tg_stream_size(output, size))
        *size = (tg_terminal_size){.columns = 80, .lines = 24};
    return true;
}

/* Of the character that starts with this byte. All from U+1000 on count as wide, which errs on the
 * safe side. */
static int width(char byte) {
    unsigned char first = (unsigned char)byte;
    return first > 0xE0 ? 2 : (first & 0xC0) != 0x80;
}

void tg_screen_add_line(tg_text *text, const char *bytes, size_t size, int columns) {
    static const char more[] = "...";
    tg_text line = TG_TEXT_OF(4096);
    tg_text_add_clean(&line, bytes, size);
    int used = 0, room = columns - (int)strlen(more);
    size_t shortened = 0;
    for (size_t at = 0; at < line.length; at++) {
        if (line.data[at] == '\n' || line.data[at] == '\t')
            line.data[at] = ' ';
        if ((used += width(line.data[at])) <= room)
            shortened = at + 1;
    }
    tg_text_add_bytes(text, line.data, used <= columns ? line.length : shortened);
    if (used > columns && room >= 0)
        tg_text_add(text, "%s", more);
}
