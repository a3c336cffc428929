/* The few things that each compiler spells its own way. */
#pragma once

#if defined(__MINGW32__)
#define TG_PRINTF(format_at, first_at) __attribute__((format(gnu_printf, format_at, first_at)))
#elif defined(__GNUC__)
#define TG_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#else
#define TG_PRINTF(format_at, first_at)
#endif

#ifdef _WIN32
#define TG_EXPORT __declspec(dllexport)
#else
#define TG_EXPORT __attribute__((visibility("default")))
#endif

#define TG_COUNT(array) (sizeof(array) / sizeof((array)[0]))
