/* Picks the build of math/ that suits the processor. */
#include "tile/math/math.h"

#include <stdlib.h>
#include <string.h>

const math_function *math_for_this_machine(tr_ctx *k) {
#ifdef __x86_64__
    /* Every processor with AVX2 and FMA has F16C too. */
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512vl");
    const math_function *const builds[] = {
        math_baseline, avx2 ? math_avx2 : NULL, avx512 ? math_avx512 : NULL,
        avx512 && __builtin_cpu_supports("avx512bf16") ? math_avx512bf16 : NULL};
#else
    const math_function *const builds[] = {math_baseline, NULL, NULL, NULL};
#endif
    static const char *const names[] = {"baseline", "avx2", "avx512", "avx512bf16"};
    const char *limit = getenv("TILERUN_MAX_ISA");
    const math_function *best = NULL;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        best = builds[i] ? builds[i] : best;
        if (limit && strcmp(limit, names[i]) == 0)
            return best;
    }
    if (limit && *limit)
        tr_fail(k, "TILERUN_MAX_ISA is \"%s\", not baseline, avx2, avx512 or avx512bf16", limit);
    return best;
}
