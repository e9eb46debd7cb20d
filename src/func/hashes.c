/* Spark's hash and xxhash64, bit for bit, and the checksums and digests. */
#include <libdeflate.h>
#include <math.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha2.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "func/summary.h"

typedef enum Algorithm { MURMUR3, XXHASH64 } Algorithm;
enum { SEED = 42 };

static ALWAYS_INLINE uint32_t rotate_left(uint32_t value, int bits) {
    return value << bits | value >> (32 - bits);
}

static ALWAYS_INLINE uint32_t murmur_step(uint32_t hash, uint32_t word) {
    return rotate_left(hash ^ rotate_left(word * 0xcc9e2d51U, 15) * 0x1b873593U, 13) * 5 + 0xe6546b64U;
}

/* Unlike the standard Murmur3, Spark's takes each of the last bytes as a word of its own, with its sign. */
static ALWAYS_INLINE uint32_t murmur3(const char *bytes, size_t length, uint32_t hash) {
    size_t i = 0;
    for (; i + 4 <= length; i += 4) hash = murmur_step(hash, load_u32(bytes + i));
    for (; i < length; i++) hash = murmur_step(hash, (uint32_t)(int8_t)bytes[i]);
    hash ^= (uint32_t)length;
    hash = (hash ^ hash >> 16) * 0x85ebca6bU;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
    return hash ^ hash >> 16;
}

uint32_t spark_murmur3(Text text, uint32_t seed) {
    return murmur3(text.bytes, text.length, seed);
}

static ALWAYS_INLINE uint64_t mix(const Algorithm algorithm, const void *bytes, size_t length, uint64_t seed) {
    return algorithm == MURMUR3 ? murmur3(bytes, length, (uint32_t)seed) : XXH64(bytes, length, seed);
}

/* As Java's BigInteger has it: the fewest bytes that keep the sign, the highest first. */
static uint64_t mix_wide_decimal(Algorithm algorithm, int128_t value, uint64_t seed) {
    uint8_t bytes[4 * sizeof value] = {0}; /* With less room, GCC sees a read out of bounds in XXH64. */
    size_t first = sizeof bytes;
    for (bool is_whole = false; !is_whole; value >>= 8) {
        bytes[--first] = (uint8_t)value;
        is_whole = value == (int8_t)value;
    }
    return mix(algorithm, bytes + first, sizeof bytes - first, seed);
}

static uint64_t mix_value(Algorithm algorithm, const Vector *vector, uint32_t row, uint64_t seed);

static uint64_t mix_nested(Algorithm algorithm, const Vector *vector, uint32_t row, uint64_t seed) {
    ListRef rows = vector->type->id == TYPE_STRUCT ? (ListRef){row, 1} : ((const ListRef *)vector->values)[row];
    for (uint32_t i = rows.offset; i < rows.offset + rows.length; i++)
        for (uint32_t child = 0; child < vector->type->fields.count; child++)
            seed = mix_value(algorithm, vector->children[child], i, seed);
    return seed;
}

/* All NaNs hash alike, and so do the zeros. */
static uint64_t mix_floating(Algorithm algorithm, const Vector *vector, uint32_t row, uint64_t seed) {
    double wide = isnan(vector_double_at(vector, row)) ? NAN : vector_double_at(vector, row) + 0.0;
    float narrow = (float)wide;
    return vector->width == 4 ? mix(algorithm, &narrow, 4, seed) : mix(algorithm, &wide, 8, seed);
}

static uint64_t mix_value(Algorithm algorithm, const Vector *vector, uint32_t row, uint64_t seed) {
    if (vector_is_null(vector, row)) return seed;
    if (vector->type->id == TYPE_INTERVAL) {
        const CalendarInterval *value = (const CalendarInterval *)vector->values + row;
        return mix(algorithm, &value->months, 4,
                   mix(algorithm, &value->days, 4, mix(algorithm, &value->micros, 8, seed)));
    }
    switch (type_storage(vector->type)) {
    case STORAGE_INT: return mix(algorithm, &(int64_t){vector_int_at(vector, row)}, MAX(vector->width, 4), seed);
    case STORAGE_INT128: return mix_wide_decimal(algorithm, vector_decimal_at(vector, row), seed);
    case STORAGE_FLOAT:
    case STORAGE_DOUBLE: return mix_floating(algorithm, vector, row, seed);
    case STORAGE_STRING:
        return mix(algorithm, string_bytes(vector_string_at(vector, row)), vector_string_at(vector, row)->length, seed);
    default: return mix_nested(algorithm, vector, row, seed);
    }
}

static ALWAYS_INLINE void mix_column(const Algorithm algorithm, const Vector *column, uint64_t *restrict hashes) {
    const char *values = column->values;
    size_t count = column->count;
    Storage storage = column->nulls ? STORAGE_STRUCT : type_storage(column->type);
    if (storage == STORAGE_INT && column->width == 8) {
        for (size_t i = 0; i < count; i++) hashes[i] = mix(algorithm, values + 8 * i, 8, hashes[i]);
    } else if (storage == STORAGE_INT && column->width == 4) {
        for (size_t i = 0; i < count; i++) hashes[i] = mix(algorithm, values + 4 * i, 4, hashes[i]);
    } else {
        for (uint32_t i = 0; i < count; i++) hashes[i] = mix_value(algorithm, column, i, hashes[i]);
    }
}

static const Vector *hash_kernel(const Call *call) {
    uint64_t *hashes = arena_array(call->arena, uint64_t, call->count);
    for (uint32_t i = 0; i < call->count; i++) hashes[i] = SEED;
    if (call_variant(call) == XXHASH64) {
        for (uint32_t arg = 0; arg < call->arg_count; arg++) mix_column(XXHASH64, call->args[arg], hashes);
        return vector_wrap(call->arena, call->expr->type, call->count, hashes, NULL);
    }
    for (uint32_t arg = 0; arg < call->arg_count; arg++) mix_column(MURMUR3, call->args[arg], hashes);
    uint32_t *narrow = arena_array(call->arena, uint32_t, call->count);
    for (size_t i = 0, count = call->count; i < count; i++) narrow[i] = (uint32_t)hashes[i];
    return vector_wrap(call->arena, call->expr->type, call->count, narrow, NULL);
}

static const Expr *resolve_hash(Query *query, const Function *function, ExprList args) {
    list_each (arg, args)
        if (type_contains((*arg)->type, TYPE_MAP))
            error_raise("DATATYPE_MISMATCH.HASH_MAP_TYPE", "`%s` takes no maps, as equal maps could hash differently.",
                        function->name);
    return func_apply_signature(query, function, args);
}

static bool crc32_row(const Call *call, uint32_t row, void *out) {
    Text bytes = arg_text(call, 0, row);
    *(int64_t *)out = libdeflate_crc32(0, bytes.bytes, bytes.length);
    return true;
}
ROW_KERNEL(crc32)

enum { MD5_BITS = 128, SHA1_BITS = 160 };

static const struct nettle_hash *sha2_with_bits(int32_t bits) {
    switch (bits) {
    case 0:
    case 256: return &nettle_sha256;
    case 224: return &nettle_sha224;
    case 384: return &nettle_sha384;
    case 512: return &nettle_sha512;
    default: return NULL;
    }
}

static bool digest_row(const Call *call, uint32_t row, Buffer *out) {
    const struct nettle_hash *hash = call->arg_count > 1              ? sha2_with_bits(arg_int(call, 1, row))
                                     : call_variant(call) == MD5_BITS ? &nettle_md5
                                                                      : &nettle_sha1;
    if (!hash) return false;
    Text bytes = arg_text(call, 0, row);
    struct sha512_ctx state; /* The largest of them. */
    uint8_t digest[SHA512_DIGEST_SIZE];
    hash->init(&state);
    hash->update(&state, bytes.length, (const uint8_t *)bytes.bytes);
    hash->digest(&state, hash->digest_size, digest);
    hex_write(out, (Text){(const char *)digest, hash->digest_size}, HEX_SMALL_LETTERS);
    return true;
}
TEXT_KERNEL(digest)

static const Function functions[] = {
    {.name = "hash",
     .signature = "(first ANY, rest ANY...) -> INT",
     .flags = FUNC_NEVER_NULL | FUNC_NEVER_RAISES,
     .variant = MURMUR3,
     .resolve = resolve_hash,
     .kernel = hash_kernel,
     .doc = "Spark's 32-bit Murmur3 hash of the values. NULLs are passed over.",
     .examples = {{"hash(NULL)", "42"}}},
    {.name = "xxhash64",
     .signature = "(first ANY, rest ANY...) -> BIGINT",
     .flags = FUNC_NEVER_NULL | FUNC_NEVER_RAISES,
     .variant = XXHASH64,
     .resolve = resolve_hash,
     .kernel = hash_kernel,
     .doc = "Spark's 64-bit xxHash of the values. NULLs are passed over.",
     .examples = {{"xxhash64('oak', NULL) = xxhash64('oak')", "true"}}},
    {.name = "crc32",
     .signature = "(bytes BINARY) -> BIGINT",
     .flags = FUNC_SAFE,
     .kernel = crc32_kernel,
     .doc = "The CRC-32 checksum.",
     .examples = {{"crc32('123456789')", "3421780262"}}},
    {.name = "md5",
     .signature = "(bytes BINARY) -> STRING",
     .flags = FUNC_SAFE,
     .variant = MD5_BITS,
     .kernel = digest_kernel,
     .doc = "The MD5 digest in hexadecimal.",
     .examples = {{"md5('abc')", "900150983cd24fb0d6963f7d28e17f72"}}},
    {.name = "sha1",
     .aliases = "sha",
     .signature = "(bytes BINARY) -> STRING",
     .flags = FUNC_SAFE,
     .variant = SHA1_BITS,
     .kernel = digest_kernel,
     .doc = "The SHA-1 digest in hexadecimal.",
     .examples = {{"sha1('abc')", "a9993e364706816aba3e25717850c26c9cd0d89d"}}},
    {.name = "sha2",
     .signature = "(bytes BINARY, bits INT) -> STRING",
     .flags = FUNC_SAFE | FUNC_NULLABLE,
     .kernel = digest_kernel,
     .doc = "The SHA-2 digest of 224, 256 (also 0), 384 or 512 bits in hexadecimal. NULL for another size.",
     .examples = {{"left(sha2('abc', 256), 16)", "ba7816bf8f01cfea"}}},
};
FUNCTION_FAMILY(hashes, "Hashes and ciphers", functions);
