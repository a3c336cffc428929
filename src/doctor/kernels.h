/* The GPU test's kernels, as PTX for the driver to compile. All take (address, count, first, second), as
 * 64-bit numbers, and run in blocks of TG_KERNEL_THREADS.
 *
 *   fill     writes the pattern (first, second) of doctor/patterns.h to `count` words
 *   check    takes a fifth parameter, a tg_mismatch of zeros, and fills it in; its error is any, not the
 * first compute  puts each thread's own word through `count` rounds of integer and floating-point arithmetic
 *   tensor   does likewise, through the tensor cores
 *
 * The last two write the number of the multiprocessor that ran each block to an array of words at `first`.
 * Blocks with the same input give the same output, bit for bit. */
#pragma once

enum { TG_KERNEL_THREADS = 256, TG_KERNEL_TENSOR_CAPABILITY = 75 };

/* For every GPU since Kepler. */
extern const char tg_kernels_plain[];
/* Holds `tensor`. */
extern const char tg_kernels_tensor[];
