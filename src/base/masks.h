/* AVX-512 masks of 8 or 16 bits. */
#pragma once

#include "base/base.h"

/* The bits that are set. gcc 12 can spill a mask as 16 bits and count 32 of them, unless it passes through a register.
 */
static ALWAYS_INLINE uint32_t mask_count(uint16_t mask) {
    __asm__("" : "+r"(mask));
    return (uint32_t)__builtin_popcount(mask);
}
