/* An interpreter has a list of threads, a thread a list of frames, and a frame a code object and a place in
 * it, which the code's line table turns into a line. Any pointer may be stale by the time we follow it. */
#include "pystack/stack.h"

#include <string.h>

#include "os/memory.h"
#include "pystack/layout.h"

enum { MOST_THREADS = 4096, MOST_FRAMES = 1024, MOST_READS = 200000, LONGEST_STRING = 1 << 20 };

typedef struct {
    int64_t pid;
    tg_python_layout layout;
    int reads_left; /* bounds a walk through memory that is no longer what it was */
} reader;

/* The start of one of Python's structures, fetched in one read. */
typedef struct {
    uint8_t bytes[256];
    size_t size;
} object;

static size_t fetch_some(reader *from, uint64_t address, void *buffer, size_t size) {
    return address && from->reads_left-- > 0 ? tg_memory_read_some(from->pid, address, buffer, size) : 0;
}

static bool fetch(reader *from, uint64_t address, object *into) {
    into->size = fetch_some(from, address, into->bytes, sizeof into->bytes);
    return into->size > 0;
}

static uint64_t fetch_number(reader *from, uint64_t address, size_t size) {
    uint64_t value = 0;
    return fetch_some(from, address, &value, size) == size ? value : 0;
}

static uint64_t number_at(const object *in, size_t offset, size_t size) {
    uint64_t value = 0;
    if (offset + size <= in->size)
        memcpy(&value, in->bytes + offset, size);
    return value;
}

static uint64_t field(const reader *from, const object *in, tg_python_field which) {
    return number_at(in, from->layout.offset[which], 8);
}

/* Strings. */

static size_t encode(uint32_t point, uint8_t *out) {
    /* Python keeps a byte of a path that is not UTF-8 as a lone surrogate. */
    if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
        out[0] = (uint8_t)point;
        return 1;
    }
    size_t size = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, point >>= 6)
        out[i] = (uint8_t)(0x80 | (point & 0x3f));
    out[0] = (uint8_t)(0xf00 >> size | point);
    return size;
}

/* Writes as much of the string's end as fits in `room`, which is at most 256. */
static bool read_string(reader *from, uint64_t address, char *out, size_t room) {
    object string;
    if (!fetch(from, address, &string))
        return false;
    uint64_t length = number_at(&string, TG_PY_OBJECT_LENGTH, 8);
    uint64_t state = number_at(&string, TG_PY_STRING_STATE, 1);
    size_t width = state >> 2 & 7;
    bool compact = state >> 5 & 1, ascii = state >> 6 & 1;
    if (length > LONGEST_STRING || (width != 1 && width != 2 && width != 4))
        return false;
    size_t header = from->layout.offset[TG_PY_ASCII_SIZE];
    if (!compact || !ascii)
        header += from->layout.minor < 12 ? 24 : 16;
    uint64_t data = compact ? address + header : number_at(&string, header, 8);

    uint8_t points[256 * 4];
    size_t count = length < room ? (size_t)length : room;
    if (compact && count == length && header + count * width <= string.size)
        memcpy(points, string.bytes + header, count * width);
    else if (fetch_some(from, data + (length - count) * width, points, count * width) != count * width)
        return false;

    size_t start = room - 1;
    out[start] = '\0';
    while (count-- > 0) {
        uint32_t point = 0;
        uint8_t bytes[4];
        memcpy(&point, points + count * width, width);
        size_t size = encode(point, bytes);
        if (size > start)
            break;
        start -= size;
        memcpy(out + start, bytes, size);
    }
    memmove(out, out + start, room - start);
    return true;
}

/* Line tables, in the three formats of CPython's Objects/lnotab_notes.txt and InternalDocs/code_objects.md.
 * Each decoder takes an instruction's offset in bytes and the code's first line. */

typedef struct {
    reader *from;
    uint64_t next, end;
    uint8_t bytes[512];
    size_t at, size;
} line_table;

/* -1 at the end. */
static int next_byte(line_table *table) {
    if (table->at == table->size) {
        uint64_t left = table->end - table->next;
        size_t size = left < sizeof table->bytes ? (size_t)left : sizeof table->bytes;
        table->size = size ? fetch_some(table->from, table->next, table->bytes, size) : 0;
        table->next += table->size;
        table->at = 0;
    }
    return table->at < table->size ? table->bytes[table->at++] : -1;
}

static int next_signed_byte(line_table *table) {
    int byte = next_byte(table);
    return byte > 127 ? byte - 256 : byte;
}

static int64_t line_in_3_9(line_table *table, int64_t instruction, int64_t line) {
    for (int span; (span = next_byte(table)) >= 0 && (instruction -= span) >= 0;)
        line += next_signed_byte(table);
    return line;
}

static int64_t line_in_3_10(line_table *table, int64_t instruction, int64_t line) {
    for (int span; (span = next_byte(table)) >= 0;) {
        int change = next_signed_byte(table);
        bool has_line = change != -128;
        line += has_line ? change : 0;
        if ((instruction -= span) < 0)
            return has_line ? line : 0;
    }
    return 0;
}

static int64_t next_signed_varint(line_table *table) {
    int64_t value = 0;
    for (int shift = 0, byte = 64; byte & 64 && shift < 36; shift += 6) {
        byte = next_byte(table);
        value |= (int64_t)(byte & 63) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

static int64_t line_in_3_11(line_table *table, int64_t instruction, int64_t line) {
    enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LINE = 15 };
    for (int byte; (byte = next_byte(table)) >= 0;) {
        if (byte < 128) /* columns: only an entry's first byte has the top bit */
            continue;
        int form = byte >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += next_signed_varint(table);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
        if ((instruction -= 2 * ((byte & 7) + 1)) < 0)
            return form == NO_LINE ? 0 : line;
    }
    return 0;
}

static int read_line(reader *from, uint64_t lines, int64_t instruction, int first_line) {
    if (instruction < 0) /* not started yet */
        return first_line;
    line_table table = {.from = from, .next = lines + TG_PY_BYTES_DATA};
    table.end = table.next + (uint32_t)fetch_number(from, lines + TG_PY_OBJECT_LENGTH, 8);
    int minor = from->layout.minor;
    return (int)(minor == 9    ? line_in_3_9(&table, instruction, first_line)
                 : minor == 10 ? line_in_3_10(&table, instruction, first_line)
                               : line_in_3_11(&table, instruction, first_line));
}

/* Frames and threads. */

typedef enum { FRAME_READ, FRAME_HIDDEN, FRAME_GONE } frame_result;

static frame_result read_frame(reader *from, const object *raw, tg_python_frame *frame) {
    enum { FIRST_OWNER_IN_C = 3 };
    const uint32_t *offset = from->layout.offset;
    int minor = from->layout.minor;
    if (minor >= 12 && number_at(raw, offset[TG_PY_FRAME_OWNER], 1) >= FIRST_OWNER_IN_C)
        return FRAME_HIDDEN;
    uint64_t address = field(from, raw, TG_PY_FRAME_CODE) & ~UINT64_C(7); /* 3.14 tags the low bits */
    object code;
    if (!fetch(from, address, &code))
        return FRAME_GONE;
    uint64_t file = field(from, &code, TG_PY_CODE_FILE), name = field(from, &code, TG_PY_CODE_NAME);
    int first_line = (int32_t)number_at(&code, offset[TG_PY_CODE_FIRST_LINE], 4);
    if (minor >= 13 && first_line == 0 && file == name) /* the trampoline under an inlined __init__ */
        return FRAME_HIDDEN;
    if (!read_string(from, file, frame->file, sizeof frame->file) ||
        !read_string(from, name, frame->function, sizeof frame->function))
        return FRAME_GONE;

    uint64_t place = field(from, raw, TG_PY_FRAME_INSTRUCTION);
    int64_t instruction = minor >= 11 ? (int64_t)(place - address - offset[TG_PY_CODE_INSTRUCTIONS])
                                      : (int64_t)(int32_t)place * (minor == 10 ? 2 : 1);
    frame->line = read_line(from, field(from, &code, TG_PY_CODE_LINES), instruction, first_line);
    return FRAME_READ;
}

/* The C library's record comes first: 3.9 and 3.10 keep no number, and early 3.11 a stale one after fork. */
static int64_t thread_number(reader *from, const object *thread, uint32_t id_offset) {
    if (sizeof(long) == 4) /* python_layout.c says why */
        return (int64_t)number_at(thread, from->layout.offset[TG_PY_THREAD_HANDLE], 4);
    if (id_offset)
        return (int64_t)fetch_number(from, field(from, thread, TG_PY_THREAD_HANDLE) + id_offset, 4);
    uint32_t native = from->layout.offset[TG_PY_THREAD_NATIVE_ID];
    return native ? (int64_t)number_at(thread, native, 4) : 0;
}

static uint64_t innermost_frame(reader *from, const object *thread) {
    uint64_t address = field(from, thread, TG_PY_THREAD_FRAME);
    int minor = from->layout.minor;
    return minor == 11 || minor == 12 ? fetch_number(from, address + (minor == 11 ? 8 : 0), 8) : address;
}

bool tg_python_walk(int64_t pid, const tg_python_root *root,
                    bool (*visit)(void *context, const tg_python_frame *frame), void *context) {
    reader from = {.pid = pid, .reads_left = MOST_READS};
    if (!tg_python_layout_find(pid, root, &from.layout))
        return false;
    uint64_t next = fetch_number(&from, root->interpreter + from.layout.offset[TG_PY_FIRST_THREAD], 8);
    object raw;
    int threads = 0;
    for (; threads < MOST_THREADS && fetch(&from, next, &raw); threads++) {
        next = field(&from, &raw, TG_PY_THREAD_NEXT);
        /* New threads go to the front of the list, and a fork keeps only the one that becomes main. */
        tg_python_frame frame = {.thread = thread_number(&from, &raw, root->flags), .is_main = !next};
        uint64_t address = innermost_frame(&from, &raw);
        while (frame.depth < MOST_FRAMES && fetch(&from, address, &raw)) {
            frame_result result = read_frame(&from, &raw, &frame);
            if (result == FRAME_GONE)
                break;
            if (result == FRAME_READ && !visit(context, &frame))
                return true;
            frame.depth += result == FRAME_READ;
            address = field(&from, &raw, TG_PY_FRAME_PREVIOUS);
        }
    }
    return threads > 0;
}
