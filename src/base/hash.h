/* Hash version 1. Buckets on disk and between processes depend on these values: change them only with the version.
 * The top bits choose an exchange bucket; tables use lower bits. */
#pragma once

#include "base/base.h"

static ALWAYS_INLINE uint64_t hash_u64(uint64_t value) {
    value = (value ^ (value >> 32)) * 0xd6e8feb86659fd93ULL;
    value = (value ^ (value >> 32)) * 0xd6e8feb86659fd93ULL;
    return value ^ (value >> 32);
}

/* Depends on order, and two equal hashes do not cancel. */
static ALWAYS_INLINE uint64_t hash_combine(uint64_t first, uint64_t second) {
    return (first ^ (first >> 29)) * 0x9e3779b97f4a7c15ULL + second;
}

uint64_t hash_bytes(const void *bytes, size_t length);
