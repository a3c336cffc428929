#include "doctor/workloads.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { TEXT = 96 * 1024, KEYS = 2048, PROGRAM = 4096, STEPS = 24000, SIDE = 64, PRODUCTS = 4 };

struct tg_workloads {
    struct libdeflate_decompressor *decompressor;
    size_t packed_size;
    uint8_t text[TEXT], packed[TEXT], unpacked[TEXT];
    uint64_t keys[KEYS];
    struct {
        uint16_t sides[2];
    } tree[KEYS];
    uint8_t program[PROGRAM];
    double left[SIDE][SIDE], right[SIDE][SIDE], product[SIDE][SIDE];
};

/* No step of it loses a bit, so a wrong one anywhere reaches the end. */
static uint64_t mix(uint64_t state, uint64_t value) {
    state = (state ^ value) * UINT64_C(0x9E3779B97F4A7C15);
    return state ^ state >> 29;
}

static uint64_t draw(uint64_t *state) {
    return *state = mix(*state, 1);
}

/* Literals and repeats of every length, as a compressor meets them. */
static void write_text(uint8_t *text, uint64_t *state) {
    for (size_t at = 0; at < TEXT;) {
        uint64_t choice = draw(state);
        size_t back = 1 + (choice >> 8) % 4096, length = 3 + (choice >> 24) % 12;
        if (choice % 3 || back > at)
            text[at++] = (uint8_t)(' ' + (choice >> 32) % 90);
        else
            for (; length && at < TEXT; length--, at++)
                text[at] = text[at - back];
    }
}

tg_workloads *tg_workloads_new(void) {
    tg_workloads *self = calloc(1, sizeof *self);
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
    if (self && compressor && (self->decompressor = libdeflate_alloc_decompressor())) {
        uint64_t state = 0;
        write_text(self->text, &state);
        self->packed_size = libdeflate_deflate_compress(compressor, self->text, TEXT, self->packed, TEXT);
        for (size_t i = 0; i < KEYS; i++)
            self->keys[i] = draw(&state);
        for (size_t i = 0; i < PROGRAM; i++)
            self->program[i] = (uint8_t)draw(&state);
        /* Whole numbers of 23 bits: sums of their products fill a double, and are still exact. So the answer
         * is the same in any order, at any width, and with or without fused multiplication. */
        for (size_t i = 0; i < SIDE * SIDE; i++) {
            self->left[i / SIDE][i % SIDE] = (double)(draw(&state) >> 41);
            self->right[i / SIDE][i % SIDE] = (double)(draw(&state) >> 41);
        }
    } else {
        free(self);
        self = NULL;
    }
    libdeflate_free_compressor(compressor);
    return self;
}

void tg_workloads_free(tg_workloads *self) {
    libdeflate_free_decompressor(self->decompressor);
    free(self);
}

static uint64_t decompress(tg_workloads *self) {
    memset(self->unpacked, 0, TEXT);
    uint64_t failure = libdeflate_deflate_decompress(self->decompressor, self->packed, self->packed_size,
                                                     self->unpacked, TEXT, NULL);
    return failure << 32 | libdeflate_crc32(0, self->unpacked, TEXT);
}

/* What a compiler does: chasing pointers and dispatching, on data that no predictor can learn. */
static uint64_t branch(tg_workloads *self) {
    uint64_t state = 0, other = 1;
    memset(self->tree, 0, sizeof self->tree);
    for (int key = 1; key < KEYS; key++) {
        uint16_t *link, node = 0;
        while (*(link = &self->tree[node].sides[self->keys[key] > self->keys[node]]))
            node = *link;
        *link = (uint16_t)key;
        state = mix(state, node);
    }
    for (size_t step = 0, at = 0; step < STEPS; step++, at = (at + 1) % PROGRAM) {
        uint8_t code = self->program[at];
        uint64_t key = self->keys[(state >> 20) % KEYS];
        switch ((code ^ state >> 40) % 6) {
        case 0:
            other += key / (code + 1u);
            break;
        case 1:
            other = other << 13 | other >> 51;
            break;
        case 2:
            other *= key | 1;
            break;
        case 3:
            at += key < other ? code : 0;
            break;
        case 4:
            for (uint64_t bits = key & 0xff; bits; bits &= bits - 1)
                other += bits;
            break;
        default:
            other ^= key >> (code % 64);
        }
        state = mix(state, other);
    }
    return state;
}

static uint64_t hash(tg_workloads *self) {
    uint64_t state = tg_text_hash(TG_HASH_START, self->text, TEXT);
    for (size_t start = 0; start < 8; start++) { /* each from another alignment */
        state = mix(state, libdeflate_crc32(0, self->text + start, TEXT - start));
        state = mix(state, libdeflate_adler32(1, self->text + start, TEXT - start));
    }
    return state;
}

static void multiply(tg_workloads *self) {
    memset(self->product, 0, sizeof self->product);
    for (size_t row = 0; row < SIDE; row++)
        for (size_t inner = 0; inner < SIDE; inner++)
            for (size_t column = 0; column < SIDE; column++)
                self->product[row][column] += self->left[row][inner] * self->right[inner][column];
}

TG_WIDE_VECTORS static void multiply_wide(tg_workloads *self) {
    multiply(self);
}

static uint64_t multiply_often(tg_workloads *self) {
    uint64_t state = 0;
    for (int i = 0; i < PRODUCTS; i++) {
        if (i > 0 && TG_HAS_WIDE_VECTORS)
            multiply_wide(self);
        else
            multiply(self);
        for (size_t at = 0; at < SIDE * SIDE; at++) {
            uint64_t bits;
            memcpy(&bits, &self->product[at / SIDE][at % SIDE], sizeof bits);
            state = mix(state, bits);
        }
    }
    return state;
}

static const struct {
    const char *name;
    uint64_t (*run)(tg_workloads *self);
    uint64_t answer;
    size_t input; /* where a byte of it is */
} workloads[TG_WORKLOAD_COUNT] = {
    {"decompression", decompress, UINT64_C(0x00000000BBF8F96D), offsetof(tg_workloads, packed) + 1000},
    {"branches", branch, UINT64_C(0xF3BCD02F871813F7), offsetof(tg_workloads, keys) + 1007},
    {"hashing", hash, UINT64_C(0x4B12A0950F4B305A), offsetof(tg_workloads, text) + 1000},
    {"vectors", multiply_often, UINT64_C(0xA9C826207E3D0298), offsetof(tg_workloads, left) + 1004},
};

uint64_t tg_workloads_run(tg_workloads *self, tg_workload workload, bool flip) {
    uint8_t *input = (uint8_t *)self + workloads[workload].input;
    *input ^= flip;
    uint64_t answer = workloads[workload].run(self);
    *input ^= flip;
    return answer;
}

uint64_t tg_workload_answer(tg_workload workload) {
    return workloads[workload].answer;
}

const char *tg_workload_name(tg_workload workload) {
    return workloads[workload].name;
}
