#include "base/cpu.h"

#include <sched.h>
#include <stdlib.h>

CpuLevel cpu_level;

static CpuLevel supported_level(void) {
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return CPU_PORTABLE;
    bool has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi") &&
                      __builtin_cpu_supports("avx512vbmi2");
    return has_avx512 ? CPU_AVX512 : CPU_AVX2;
#else
    return CPU_PORTABLE;
#endif
}

__attribute__((constructor)) static void choose_level(void) {
    cpu_level = supported_level();
    const char *wanted = getenv("MITER_CPU");
    if (wanted && strcmp(wanted, "portable") == 0) cpu_level = CPU_PORTABLE;
    if (wanted && strcmp(wanted, "avx2") == 0) cpu_level = MIN(cpu_level, CPU_AVX2);
}

uint32_t cpu_count(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (uint32_t)CPU_COUNT(&allowed) : 1;
}
