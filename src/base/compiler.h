/* The few things that each compiler spells its own way. */
#pragma once

#if defined(__MINGW32__)
#define TG_PRINTF(format_at, first_at) __attribute__((format(gnu_printf, format_at, first_at)))
#elif defined(__GNUC__)
#define TG_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#else
#define TG_PRINTF(format_at, first_at)
#endif

#ifdef __ELF__
#define TG_EXPORT __attribute__((visibility("default")))
#else
#define TG_EXPORT __declspec(dllexport)
#endif

/* A function marked so may use AVX2 and FMA, in what it inlines too. Call it only if the CPU has them. */
#if defined(__GNUC__) && defined(__x86_64__)
#define TG_WIDE_VECTORS __attribute__((target("avx2,fma"), flatten))
#define TG_HAS_WIDE_VECTORS (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#else
#define TG_WIDE_VECTORS
#define TG_HAS_WIDE_VECTORS 0
#endif

#define TG_COUNT(array) (sizeof(array) / sizeof((array)[0]))
