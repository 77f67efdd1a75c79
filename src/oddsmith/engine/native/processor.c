/* Which instruction sets the processor and the operating system both support. */

#include "vector.h"

#ifdef __x86_64__
#include <cpuid.h>

static int has_all(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

/* How many of portable, AVX2 and AVX-512 can run. */
EXPORT int count_instruction_sets(void) {
    unsigned a, b, c, d, saved_registers;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return 1;
    __asm__("xgetbv" : "=a"(saved_registers), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 1;
    if (!has_all(saved_registers, 0x06) || !has_all(b, bit_AVX2)) return 1;
    return 2 + (has_all(saved_registers, 0xe6) &&
                has_all(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL));
}
#else
EXPORT int count_instruction_sets(void) { return 1; }
#endif
