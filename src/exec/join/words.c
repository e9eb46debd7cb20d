#include "exec/join/words.h"

#include "base/cpu.h"
#include "vector/compare.h"

static uint64_t size_of(KeyRange range) {
    return (uint64_t)range.max - (uint64_t)range.min + 1;
}

static ALWAYS_INLINE void pack_ints(const void *values, const uint32_t width, KeyRange range, uint32_t count,
                                    uint64_t *restrict words, uint8_t *restrict outside) {
    if (!outside) {
        for (size_t i = 0; i < count; i++) words[i] = (uint64_t)load_int(values, i, width);
        return;
    }
    uint64_t size = size_of(range);
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = (uint64_t)load_int(values, i, width) - (uint64_t)range.min;
        words[i] = words[i] * size + offset;
        outside[i] |= offset >= size;
    }
}

/* Adds a key as the words' next digit or, without `outside`, makes it the words. */
static ALWAYS_INLINE void pack_loop(const Vector *key, KeyRange range, uint64_t *words, uint8_t *outside) {
    if (key->width == 8)
        pack_ints(key->values, 8, range, key->count, words, outside);
    else if (key->width == 4)
        pack_ints(key->values, 4, range, key->count, words, outside);
    else
        pack_ints(key->values, key->width, range, key->count, words, outside);
}
SIMD_KERNEL(void, pack, (const Vector *key, KeyRange range, uint64_t *words, uint8_t *outside),
            (key, range, words, outside))

const int64_t *words_of_probe(const WordCode *code, Arena *scratch, const Vector *const *keys,
                              const uint8_t **hopeless) {
    uint32_t count = keys[0]->count;
    if (!code->exact) return (const int64_t *)vector_hash(scratch, keys, code->key_count, count);
    for (uint32_t i = 0; i < code->key_count; i++) *hopeless = nulls_union(scratch, *hopeless, keys[i]->nulls, count);
    if (code->key_count == 1) {
        const Vector *key = vector_flat(scratch, keys[0]);
        if (key->width == sizeof(int64_t)) return key->values;
        uint64_t *words = arena_array(scratch, uint64_t, count);
        pack(key, (KeyRange){0}, words, NULL);
        return (const int64_t *)words;
    }
    uint64_t *words = arena_zeros(scratch, uint64_t, count);
    uint8_t *outside = arena_calloc(scratch, count);
    for (uint32_t i = 0; i < code->key_count; i++) pack(vector_flat(scratch, keys[i]), code->ranges[i], words, outside);
    *hopeless = nulls_union(scratch, *hopeless, outside, count);
    return (const int64_t *)words;
}

static bool choose_packing(Crew crew, Arena *arena, const Vector *const *keys, WordCode *code) {
    for (uint32_t i = 0; i < code->key_count; i++) {
        bool has_null = keys[i]->nulls && memchr(keys[i]->nulls, 1, keys[i]->count);
        if (type_storage(keys[i]->type) != STORAGE_INT || has_null) return false;
    }
    if (code->key_count == 1) return true;
    code->ranges = arena_array(arena, KeyRange, code->key_count);
    int64_t combinations = 1;
    for (uint32_t i = 0; i < code->key_count; i++) {
        code->ranges[i] = key_range_measure(crew, arena, keys[i]);
        uint64_t size = size_of(code->ranges[i]);
        if (size == 0 || __builtin_mul_overflow(combinations, size, &combinations)) return false;
    }
    return true;
}

typedef struct Encoding {
    const WordCode *code;
    const Vector *const *keys;
    int64_t *words;
} Encoding;

WordCode word_code_choose(Crew crew, Arena *arena, const Vector *const *keys, uint32_t key_count) {
    WordCode code = {.key_count = key_count};
    code.exact = choose_packing(crew, arena, keys, &code);
    return code;
}

const int64_t *words_of_rows(const WordCode *code, Arena *scratch, const Vector *const *keys, uint32_t first,
                             uint32_t count) {
    const Vector **slices = arena_array(scratch, const Vector *, code->key_count);
    for (uint32_t i = 0; i < code->key_count; i++) slices[i] = vector_slice(scratch, keys[i], first, count);
    const uint8_t *hopeless = NULL;
    return words_of_probe(code, scratch, slices, &hopeless);
}

static void encode_span(void *argument, Worker *worker, uint32_t first, uint32_t count) {
    const Encoding *work = argument;
    for (uint32_t done = 0; done < count; done += BATCH_MAX_ROWS) {
        uint32_t step = MIN(count - done, (uint32_t)BATCH_MAX_ROWS);
        ArenaMark mark = arena_mark(worker->scratch);
        memcpy(work->words + first + done, words_of_rows(work->code, worker->scratch, work->keys, first + done, step),
               step * sizeof(int64_t));
        arena_rewind(worker->scratch, mark);
    }
}

const int64_t *words_of_build(Crew crew, Arena *arena, const WordCode *code, const Vector *const *keys) {
    if (code->exact && code->key_count == 1 && keys[0]->width == sizeof(int64_t)) return keys[0]->values;
    Encoding work = {code, keys, arena_array(arena, int64_t, keys[0]->count)};
    crew_run_spans(crew, keys[0]->count, encode_span, &work);
    return work.words;
}

KeyRange word_range(Crew crew, Arena *scratch, const WordCode *code, const Vector *const *keys) {
    if (!code->exact) return (KeyRange){INT64_MIN, INT64_MAX};
    if (code->key_count == 1) return key_range_measure(crew, scratch, keys[0]);
    uint64_t combinations = 1;
    for (uint32_t i = 0; i < code->key_count; i++) combinations *= size_of(code->ranges[i]);
    return (KeyRange){0, (int64_t)combinations - 1};
}
