#include "engine/cpu/kernels.h"

#include <stdlib.h>
#include <string.h>

/* A table in place of target_clones, whose resolvers run before a sanitizer is ready and which
 * cannot vary the width of a vector. */
struct kernels kernels_choose(void)
{
#if defined(__x86_64__)
    /* Lets the tests run the narrower kernels on any processor. */
    const char *widest = getenv("SPECTRAD_TEST_KERNELS");
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (avx512 && !widest)
        return (struct kernels){"AVX-512", &samples_avx512, &spectra_avx512, &arrays_avx512};
    if (avx2 && (!widest || !strcmp(widest, "AVX2")))
        return (struct kernels){"AVX2", &samples_avx2, &spectra_avx2, &arrays_avx2};
#endif
    return (struct kernels){"baseline", &samples_baseline, &spectra_baseline, &arrays_baseline};
}
