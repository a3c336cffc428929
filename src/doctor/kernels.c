#include "doctor/kernels.h"

// clang-format off

/* Leaves the parameters in registers, the thread's number in %index, and the number of threads in %stride. */
#define ENTRY(name, more_parameters) \
    ".visible .entry " name "(.param .u64 p0, .param .u64 p1, .param .u64 p2, .param .u64 p3" \
        more_parameters ") {\n" \
    ".reg .u64 %base, %count, %first, %second, %index, %stride, %at, %word, %found, %spare;\n" \
    ".reg .b32 %block, %size, %n, %x, %y, %a, %b, %c, %d;\n" \
    ".reg .pred %p;\n" \
    "ld.param.u64 %base, [p0];\n" \
    "ld.param.u64 %count, [p1];\n" \
    "ld.param.u64 %first, [p2];\n" \
    "ld.param.u64 %second, [p3];\n" \
    "mov.u32 %block, %ctaid.x;\n" \
    "mov.u32 %size, %ntid.x;\n" \
    "mov.u32 %n, %tid.x;\n" \
    "mad.lo.u32 %n, %block, %size, %n;\n" \
    "cvt.u64.u32 %index, %n;\n" \
    "mov.u32 %n, %nctaid.x;\n" \
    "mul.wide.u32 %stride, %n, %size;\n"

/* Runs `body` with each of this thread's words in %word, and its address in %at. */
#define FOR_EACH_WORD(body) \
    "NEXT:\n" \
    "setp.ge.u64 %p, %index, %count;\n" \
    "@%p ret;\n" \
    "mad.lo.u64 %at, %index, 8, %base;\n" \
    "mad.lo.u64 %word, %index, %second, %first;\n" \
    body \
    "add.u64 %index, %index, %stride;\n" \
    "bra NEXT;\n" \
    "}\n"

/* Runs `body` on the two halves of this thread's word. It changes only %x, and only by what it makes of %y.
 * They are then swapped, so that no round loses a bit, and an error in any round reaches the end. */
#define FOR_EACH_ROUND(body) \
    "mad.lo.u64 %at, %index, 8, %base;\n" \
    "ld.global.u64 %word, [%at];\n" \
    "mov.b64 {%x, %y}, %word;\n" \
    "ROUND:\n" \
    "mad.lo.u32 %a, %y, 0x9E3779B1, 1;\n" \
    "mul.hi.u32 %b, %a, 0x85EBCA6B;\n" \
    "xor.b32 %b, %b, %y;\n" \
    body \
    "add.u32 %n, %x, %b;\n" \
    "mov.b32 %x, %y;\n" \
    "mov.b32 %y, %n;\n" \
    "sub.u64 %count, %count, 1;\n" \
    "setp.ne.u64 %p, %count, 0;\n" \
    "@%p bra.uni ROUND;\n" \
    "mov.b64 %word, {%x, %y};\n" \
    "st.global.u64 [%at], %word;\n" \
    "mov.u32 %n, %smid;\n" \
    "cvt.u64.u32 %word, %n;\n" \
    "mad.wide.u32 %at, %block, 8, %first;\n" \
    "st.global.u64 [%at], %word;\n" \
    "ret;\n" \
    "}\n"

/* Makes numbers of a size from 1 to 2 out of random bits. */
#define FLOAT(to, from) "and.b32 " to ", " from ", 0x807FFFFF;\n" "or.b32 " to ", " to ", 0x3F800000;\n"
#define HALVES(to, from) "and.b32 " to ", " from ", 0x83FF83FF;\n" "or.b32 " to ", " to ", 0x3C003C00;\n"

const char tg_kernels_plain[] =
    ".version 4.0\n"
    ".target sm_30\n"
    ".address_size 64\n"

    ENTRY("fill", "")
    FOR_EACH_WORD("st.global.u64 [%at], %word;\n")

    ENTRY("check", ", .param .u64 p4")
    FOR_EACH_WORD(
        "ld.global.u64 %found, [%at];\n"
        "setp.eq.u64 %p, %found, %word;\n"
        "@%p bra DONE;\n"
        "ld.param.u64 %at, [p4];\n"
        "atom.global.add.u64 %spare, [%at], 1;\n"
        "setp.ne.u64 %p, %spare, 0;\n"
        "@%p bra DONE;\n"
        "st.global.u64 [%at+8], %index;\n"
        "st.global.u64 [%at+16], %word;\n"
        "st.global.u64 [%at+24], %found;\n"
        "DONE:\n")

    ENTRY("compute", "")
    FOR_EACH_ROUND(
        FLOAT("%c", "%a")
        FLOAT("%d", "%b")
        "fma.rn.f32 %a, %c, %d, %c;\n"
        "fma.rn.f32 %a, %a, %d, %c;\n"
        "fma.rn.f32 %a, %a, %c, %d;\n"
        "ex2.approx.ftz.f32 %c, %c;\n"
        "fma.rn.f32 %a, %a, %d, %c;\n"
        "xor.b32 %x, %x, %a;\n");

const char tg_kernels_tensor[] =
    ".version 6.5\n"
    ".target sm_75\n"
    ".address_size 64\n"

    ENTRY("tensor", "")
    ".reg .f32 %sum<4>, %zero;\n"
    "mov.f32 %zero, 0f00000000;\n"
    FOR_EACH_ROUND(
        HALVES("%a", "%a")
        HALVES("%c", "%b")
        HALVES("%d", "%y")
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%sum0, %sum1, %sum2, %sum3}, {%a, %c}, {%d},"
            " {%zero, %zero, %zero, %zero};\n"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%sum0, %sum1, %sum2, %sum3}, {%d, %a}, {%c},"
            " {%sum0, %sum1, %sum2, %sum3};\n"
        "xor.b32 %a, %sum0, %sum1;\n"
        "xor.b32 %c, %sum2, %sum3;\n"
        "mad.lo.u32 %a, %a, 3, %c;\n"
        "xor.b32 %x, %x, %a;\n");

// clang-format on
