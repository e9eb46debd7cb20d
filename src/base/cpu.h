/* SIMD chosen at run time: one loop is compiled for each instruction set. */
#pragma once

#include "base/base.h"

typedef enum CpuLevel { CPU_PORTABLE, CPU_AVX2, CPU_AVX512 } CpuLevel;

/* The best that the processor has, lowered by MITER_CPU=portable|avx2 in the environment. */
extern CpuLevel cpu_level;

enum {
    /* Random reads from more than this miss the core's own cache, and are worth prefetching. */
    CACHED_BYTES = 768 * 1024,
    /* Rows ahead. On Zen 5 a random read from 32 MB takes 7.4 ns unaided, 4.2 ns at 32, 2.3 at 112 and 2.0 at 256. */
    PREFETCH_ROWS = 224,
};

/* The cores that this process may use. */
uint32_t cpu_count(void);

#if defined(__x86_64__)
#define TARGET_AVX2 __attribute__((target("avx2,bmi,bmi2,lzcnt,popcnt")))
#define TARGET_AVX512                                                                                                  \
    __attribute__((target("avx2,bmi,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2")))
#else
#define TARGET_AVX2
#define TARGET_AVX512
#endif

/* Defines the static function `name` from an ALWAYS_INLINE function `name_loop` with the same parameters:
 *     SIMD_KERNEL(void, add, (int64_t *out, const int64_t *a, uint32_t count), (out, a, count)) */
#define SIMD_KERNEL(Result, name, parameters, arguments)                                                               \
    static TARGET_AVX512 Result name##_avx512 parameters {                                                             \
        return name##_loop arguments;                                                                                  \
    }                                                                                                                  \
    static TARGET_AVX2 Result name##_avx2 parameters {                                                                 \
        return name##_loop arguments;                                                                                  \
    }                                                                                                                  \
    static Result name parameters {                                                                                    \
        if (cpu_level == CPU_AVX512) return name##_avx512 arguments;                                                   \
        if (cpu_level == CPU_AVX2) return name##_avx2 arguments;                                                       \
        return name##_loop arguments;                                                                                  \
    }
