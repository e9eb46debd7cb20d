/* hash_bytes for the loops in which a call would cost as much as the hash. It is slow to compile. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/hash.h"

static ALWAYS_INLINE uint64_t hash_bytes_inline(const void *bytes, size_t length) {
    /* The test lets the compiler keep only the usual lengths' code here. */
    return length > 16 && length <= 64 ? XXH3_64bits(bytes, length) : hash_bytes(bytes, length);
}
