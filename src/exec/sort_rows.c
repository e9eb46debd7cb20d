/* Sorts rows by sorting 64-bit words.
 *
 * Algorithm: a row becomes one word: as many leading bits of its keys as fit, above its row number. A key gives only
 * the bits that vary among the rows at hand, so several keys often fit. The words are radix sorted. Rows that tie on
 * an incomplete word form a range, which is encoded afresh from where the word stopped.
 *     (2024, "anna") (2023, "bob") (2024, "anne")  =>  1 bit of the year, then the first bytes of the name.
 * Nested values and tiny ranges are compared instead.
 * Invariant: rows that tie so far stay in ascending order, which makes the sort stable. */
#include "exec/sort_rows.h"

#include "base/cpu.h"
#include "vector/compare.h"

enum {
    COMPARED_ROWS = 6,       /* Up to here, comparing rows beats encoding them. */
    INSERTED_WORDS = 24,     /* Up to here, insertion beats counting. */
    CACHED_WORDS = 1 << 17,  /* These and their copy fit the second-level cache. */
    DIGIT_BITS = 11,         /* The counts and the lines being written fit the first levels of cache. */
    UNCACHED_DIGIT_BITS = 7, /* More streams to memory outrun the TLB. */
    STRING_CODE_BYTES = 7,   /* The code's last byte tells a shorter string from one padded with zeros. */
};
#define SIGN_BIT (UINT64_C(1) << 63)

typedef struct Key {
    const Vector *vector; /* Flat. */
    Storage storage;
    bool descending, nulls_first;
} Key;

/* Places in the result whose rows tie on all keys before `key`, and on that key's first `part` codes. */
typedef struct Range {
    uint32_t first, count;
    uint32_t key, part;
} Range;

typedef struct Sorter {
    Arena *arena;
    const Key *keys;
    uint32_t key_count;
    uint32_t row_bits;
    uint32_t *rows;
    uint64_t *words, *spare; /* For the range at hand. */
    LIST(Range) pending;
    bool partial;
    uint32_t plain_first, plain_count; /* In a partial sort, the rows that are not pivots. */
} Sorter;

static Key *keys_prepare(Arena *arena, const Vector *const *vectors, const SortKey *order, uint32_t count) {
    Key *keys = arena_array(arena, Key, count);
    for (uint32_t i = 0; i < count; i++)
        keys[i] = (Key){vector_flat_narrow(arena, vectors[i]), type_storage(vectors[i]->type),
                        order && order[i].descending, !order || order[i].nulls_first};
    return keys;
}

/* Comparing. */

static ALWAYS_INLINE int compare_values(const Key *key, uint32_t a, const Vector *other, uint32_t b) {
    const Vector *vector = key->vector;
    if (key->storage == STORAGE_STRING)
        return string_compare((const String *)vector->values + a, (const String *)other->values + b);
    if (key->storage != STORAGE_INT) return vector_compare_rows(vector, a, other, b);
    int64_t left = load_int(vector->values, a, vector->width), right = load_int(other->values, b, other->width);
    return COMPARE(left, right);
}

static bool row_precedes(const Key *keys, uint32_t a, const Key *others, uint32_t b, uint32_t key_count) {
    for (uint32_t i = 0; i < key_count; i++) {
        bool a_null = vector_is_null(keys[i].vector, a), b_null = vector_is_null(others[i].vector, b);
        if (a_null != b_null) return a_null == keys[i].nulls_first;
        int order = a_null ? 0 : compare_values(&keys[i], a, others[i].vector, b);
        if (order) return (order < 0) != keys[i].descending;
    }
    return false;
}

static void sort_by_comparing(const Key *keys, uint32_t key_count, uint32_t *rows, uint32_t count, uint32_t *spare) {
    if (count <= COMPARED_ROWS) {
        for (uint32_t i = 1; i < count; i++) {
            uint32_t row = rows[i], place = i;
            for (; place > 0 && row_precedes(keys, row, keys, rows[place - 1], key_count); place--)
                rows[place] = rows[place - 1];
            rows[place] = row;
        }
        return;
    }
    uint32_t half = count / 2;
    sort_by_comparing(keys, key_count, rows, half, spare);
    sort_by_comparing(keys, key_count, rows + half, count - half, spare);
    memcpy(spare, rows, half * sizeof *rows);
    for (uint32_t left = 0, right = half, out = 0; left < half; out++) {
        bool take_right = right < count && row_precedes(keys, rows[right], keys, spare[left], key_count);
        rows[out] = take_right ? rows[right++] : spare[left++];
    }
}

/* Encoding. A code is an unsigned integer in the order of the values. A long value has several, called parts. */

static ALWAYS_INLINE uint64_t string_code(const String *string, uint32_t part) {
    uint32_t skipped = MIN(part * STRING_CODE_BYTES, string->length), left = string->length - skipped;
    /* Short and long strings mix at random, so the choice between them is arithmetic and not a branch. */
    uint64_t is_long = -(uint64_t)(string->length > STRING_INLINE_BYTES);
    uintptr_t address = (string->words[1] & is_long) | ((uintptr_t)string->inline_bytes & ~is_long);
    uint64_t bytes = load_u64((const char *)address + skipped); // NOLINT(performance-no-int-to-ptr)
    uint64_t kept = ~(UINT64_MAX >> 8 * MIN(left, (uint32_t)STRING_CODE_BYTES));
    return (__builtin_bswap64(bytes) & kept) | MIN(left, STRING_CODE_BYTES + 1U);
}

static ALWAYS_INLINE bool load_wide_codes(const int128_t *values, const uint32_t *rows, uint32_t count, uint32_t part,
                                          uint64_t *restrict codes) {
    for (uint32_t i = 0; i < count; i++) {
        int128_t value = values[rows ? rows[i] : i];
        codes[i] = part ? (uint64_t)value : (uint64_t)(value >> 64) ^ SIGN_BIT;
    }
    return part == 1;
}

static ALWAYS_INLINE void load_int_codes(const void *values, const uint32_t width, const uint32_t *rows, uint32_t count,
                                         uint64_t *restrict codes) {
    for (size_t i = 0; i < count; i++) codes[i] = (uint64_t)load_int(values, rows ? rows[i] : i, width) ^ SIGN_BIT;
}

static ALWAYS_INLINE bool load_codes_of(const Key *key, const uint32_t *rows, uint32_t count, uint32_t part,
                                        uint64_t *restrict codes) {
    const void *values = key->vector->values;
    uint32_t width = key->vector->width;
    if (key->storage == STORAGE_STRING) {
        uint64_t lengths = 0;
        for (size_t i = 0; i < count; i++)
            lengths |= codes[i] = string_code((const String *)values + (rows ? rows[i] : i), part);
        return !(lengths & (STRING_CODE_BYTES + 1));
    }
    if (key->storage == STORAGE_DOUBLE) {
        for (size_t i = 0; i < count; i++)
            codes[i] = (uint64_t)double_key(((const double *)values)[rows ? rows[i] : i]) ^ SIGN_BIT;
    } else if (key->storage == STORAGE_FLOAT) {
        for (size_t i = 0; i < count; i++)
            codes[i] = (uint64_t)double_key(((const float *)values)[rows ? rows[i] : i]) ^ SIGN_BIT;
    } else if (width == 16) {
        return load_wide_codes(values, rows, count, part, codes);
    } else if (width == 8) {
        load_int_codes(values, 8, rows, count, codes);
    } else if (width == 4) {
        load_int_codes(values, 4, rows, count, codes);
    } else {
        load_int_codes(values, width, rows, count, codes);
    }
    return true;
}

/* Returns whether this part is the last. rows is NULL for all the rows in order. */
static ALWAYS_INLINE bool load_codes_loop(const Key *key, const uint32_t *rows, uint32_t count, uint32_t part,
                                          uint64_t *restrict codes) {
    bool last = rows ? load_codes_of(key, rows, count, part, codes) : load_codes_of(key, NULL, count, part, codes);
    if (key->descending)
        for (size_t i = 0; i < count; i++) codes[i] = ~codes[i];
    return last;
}
SIMD_KERNEL(bool, load_codes, (const Key *key, const uint32_t *rows, uint32_t count, uint32_t part, uint64_t *codes),
            (key, rows, count, part, codes))

/* Appends to each word the leading bits that vary among the codes, as many as *room allows. Returns whether all fit. */
static ALWAYS_INLINE bool append_codes_loop(uint64_t *restrict words, const uint64_t *restrict codes, uint32_t count,
                                            uint32_t *room) {
    uint64_t least = UINT64_MAX, most = 0, varying = 0;
    for (size_t i = 0; i < count; i++) {
        least = MIN(least, codes[i]);
        most = MAX(most, codes[i]);
        varying |= codes[i] ^ codes[0];
    }
    if (!varying) return true;
    uint32_t top = bit_length(most - least), needed = top - (uint32_t)__builtin_ctzll(varying);
    uint64_t taken = MIN(needed, *room), dropped = top - taken;
    if (!taken) return false;
    for (size_t i = 0; i < count; i++) words[i] = words[i] << taken | (codes[i] - least) >> dropped;
    *room -= (uint32_t)taken;
    return taken == needed;
}
SIMD_KERNEL(bool, append_codes, (uint64_t * words, const uint64_t *codes, uint32_t count, uint32_t *room),
            (words, codes, count, room))

/* Gives the NULLs a bit of their own, and one code that does not widen the range. False if every row is NULL. */
static bool append_nulls(const Key *key, const uint32_t *rows, uint32_t count, uint64_t *words, uint64_t *codes,
                         uint32_t *room) {
    const uint8_t *nulls = key->vector->nulls;
    uint32_t null_count = 0, present = 0;
    for (uint32_t i = 0; i < count; i++) {
        null_count += nulls[rows[i]];
        present = nulls[rows[i]] ? present : i;
    }
    if (null_count == 0 || null_count == count) return null_count == 0;
    uint64_t filler = codes[present];
    for (uint32_t i = 0; i < count; i++) {
        words[i] = words[i] << 1 | (nulls[rows[i]] ^ key->nulls_first);
        codes[i] = nulls[rows[i]] ? filler : codes[i];
    }
    (*room)--;
    return true;
}

static bool has_codes(const Key *key) {
    return key->storage != STORAGE_LIST && key->storage != STORAGE_STRUCT;
}

/* Fills the words for a range, and moves its key and part past what they hold in full. Returns the key bits used. */
static uint32_t encode_range(Sorter *sorter, Range *range, bool all_rows) {
    const uint32_t *rows = sorter->rows + range->first;
    uint64_t *words = sorter->words, *codes = sorter->spare;
    uint32_t count = range->count, capacity = 64 - sorter->row_bits, room = capacity;
    memset(words, 0, count * sizeof *words);
    while (range->key < sorter->key_count && room > 0 && has_codes(&sorter->keys[range->key])) {
        const Key *key = &sorter->keys[range->key];
        bool last_part = load_codes(key, all_rows ? NULL : rows, count, range->part, codes);
        bool only_nulls = key->vector->nulls && !append_nulls(key, rows, count, words, codes, &room);
        if (!only_nulls && !append_codes(words, codes, count, &room)) break;
        range->key += last_part || only_nulls;
        range->part = last_part || only_nulls ? 0 : range->part + 1;
    }
    for (size_t i = 0, shift = sorter->row_bits; i < count; i++) words[i] = words[i] << shift | rows[i];
    return capacity - room;
}

/* Sorting words. */

static void insert_words(uint64_t *words, uint32_t count) {
    for (uint32_t i = 1; i < count; i++) {
        uint64_t word = words[i];
        uint32_t place = i;
        for (; place > 0 && word < words[place - 1]; place--) words[place] = words[place - 1];
        words[place] = word;
    }
}

typedef struct Survey {
    uint64_t varying;
    uint32_t descents;
} Survey;

static ALWAYS_INLINE Survey survey_words_loop(const uint64_t *words, uint32_t count) {
    uint64_t varying = 0, descents = 0;
    for (size_t i = 1; i < count; i++) {
        varying |= words[i] ^ words[0];
        descents += words[i] < words[i - 1];
    }
    return (Survey){varying, (uint32_t)descents};
}
SIMD_KERNEL(Survey, survey_words, (const uint64_t *words, uint32_t count), (words, count))

static void reverse_words(uint64_t *words, uint32_t count) {
    for (uint64_t *low = words, *high = words + count - 1; low < high; low++, high--) {
        uint64_t word = *low;
        *low = *high;
        *high = word;
    }
}

static ALWAYS_INLINE void radix_pass_loop(const uint64_t *restrict from, uint64_t *restrict to, uint32_t count,
                                          uint32_t shift, uint32_t bits) {
    uint32_t places[1 << DIGIT_BITS], mask = (1U << bits) - 1;
    memset(places, 0, sizeof *places << bits);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) places[from[i] >> shift & mask]++;
    for (uint32_t digit = 0, total = 0; digit <= mask; digit++) {
        total += places[digit];
        places[digit] = total - places[digit];
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) to[places[from[i] >> shift & mask]++] = from[i];
}
SIMD_KERNEL(void, radix_pass, (const uint64_t *from, uint64_t *to, uint32_t count, uint32_t shift, uint32_t bits),
            (from, to, count, shift, bits))

/* Sorts by bits low to high - 1, the least significant digit first. */
static void radix_sort(uint64_t *words, uint64_t *spare, uint32_t count, uint32_t low, uint32_t high, uint32_t passes) {
    uint64_t *from = words, *to = spare;
    for (; passes > 0; passes--) {
        uint32_t bits = DIVIDE_UP(high - low, passes);
        radix_pass(from, to, count, low, bits);
        low += bits;
        to = from;
        from = from == words ? spare : words;
    }
    if (from != words) memcpy(words, from, count * sizeof *words);
}

static uint32_t word_row(const Sorter *sorter, uint64_t word) {
    return (uint32_t)(word & ((UINT64_C(1) << sorter->row_bits) - 1));
}

/* For words whose rows ascend: in a partial sort, only those with a pivot among them need order. */
static bool needs_order(const Sorter *sorter, const uint64_t *words, uint32_t count) {
    return !sorter->partial || word_row(sorter, words[0]) < sorter->plain_first ||
           word_row(sorter, words[count - 1]) >= sorter->plain_first + sorter->plain_count;
}

/* Finds the next run, from *first on, of two or more words that agree from bit `low` up. Returns its length, or 0. */
static ALWAYS_INLINE uint32_t next_tie(const uint64_t *words, uint32_t count, uint32_t low, uint32_t *first) {
    uint64_t mask = UINT64_MAX << low;
    uint32_t start = *first;
    while (start + 1 < count && ((words[start] ^ words[start + 1]) & mask)) start++;
    if (start + 1 >= count) return 0;
    uint32_t end = start + 2;
    while (end < count && !((words[start] ^ words[end]) & mask)) end++;
    *first = start;
    return end - start;
}

static void sort_words(const Sorter *sorter, uint64_t *words, uint32_t count) {
    if (count <= INSERTED_WORDS) {
        insert_words(words, count);
        return;
    }
    Survey survey = survey_words(words, count);
    if (survey.descents == count - 1) reverse_words(words, count);
    if (survey.descents == 0 || survey.descents == count - 1) return;

    /* Sort by just enough leading bits to make ties rare. */
    uint32_t high = bit_length(survey.varying), count_bits = bit_length(count - 1);
    uint32_t varying_bits = high - sorter->row_bits - (uint32_t)__builtin_ctzll(survey.varying >> sorter->row_bits);
    uint32_t digit_bits = MIN(count_bits, (uint32_t)DIGIT_BITS);
    uint32_t passes = DIVIDE_UP(MIN(varying_bits, count_bits + 4), digit_bits);
    if (sorter->partial || count > CACHED_WORDS) passes = 1;
    if (!sorter->partial && count > CACHED_WORDS) digit_bits = UNCACHED_DIGIT_BITS;
    uint32_t bits = MIN(varying_bits, passes * digit_bits);
    radix_sort(words, sorter->spare, count, high - bits, high, passes);
    if (bits == varying_bits) return;
    for (uint32_t first = 0, length; (length = next_tie(words, count, high - bits, &first)); first += length)
        if (needs_order(sorter, words + first, length)) sort_words(sorter, words + first, length);
}

static void queue_ties(Sorter *sorter, Range range) {
    const uint64_t *words = sorter->words;
    for (uint32_t first = 0, length; (length = next_tie(words, range.count, sorter->row_bits, &first));
         first += length) {
        if (!needs_order(sorter, words + first, length)) continue;
        if (length > COMPARED_ROWS)
            list_push(sorter->arena, &sorter->pending, (Range){range.first + first, length, range.key, range.part});
        else
            sort_by_comparing(sorter->keys + range.key, sorter->key_count - range.key,
                              sorter->rows + range.first + first, length, NULL);
    }
}

static void sort_range(Sorter *sorter, Range range, bool all_rows) {
    uint32_t *rows = sorter->rows + range.first;
    if (range.count <= COMPARED_ROWS || !has_codes(&sorter->keys[range.key])) {
        sort_by_comparing(sorter->keys + range.key, sorter->key_count - range.key, rows, range.count,
                          (uint32_t *)sorter->spare);
        return;
    }
    if (encode_range(sorter, &range, all_rows) > 0) {
        sort_words(sorter, sorter->words, range.count);
        const uint64_t *words = sorter->words, mask = (UINT64_C(1) << sorter->row_bits) - 1;
        for (size_t i = 0; i < range.count; i++) rows[i] = (uint32_t)(words[i] & mask);
    }
    if (range.key < sorter->key_count) queue_ties(sorter, range);
}

uint32_t *sort_rows_around(Arena *arena, const Vector *const *keys, const SortKey *order, uint32_t key_count,
                           uint32_t row_count, uint32_t first, uint32_t count) {
    uint32_t *rows = arena_array(arena, uint32_t, row_count);
    for (uint32_t i = 0; i < row_count; i++) rows[i] = i;
    if (row_count < 2 || key_count == 0) return rows;

    ArenaMark mark = arena_mark(arena);
    Sorter sorter = {.arena = arena,
                     .keys = keys_prepare(arena, keys, order, key_count),
                     .key_count = key_count,
                     .row_bits = bit_length(row_count - 1),
                     .rows = rows,
                     .words = arena_array(arena, uint64_t, row_count),
                     .spare = arena_array(arena, uint64_t, row_count),
                     .partial = count > 0,
                     .plain_first = first,
                     .plain_count = count};
    sort_range(&sorter, (Range){.count = row_count}, true);
    while (sorter.pending.count > 0) sort_range(&sorter, sorter.pending.items[--sorter.pending.count], false);
    arena_rewind(arena, mark);
    return rows;
}

uint32_t *sort_rows(Arena *arena, const Vector *const *keys, const SortKey *order, uint32_t key_count,
                    uint32_t row_count) {
    return sort_rows_around(arena, keys, order, key_count, row_count, 0, 0);
}

static ALWAYS_INLINE void flag_at_most_loop(const uint64_t *codes, uint32_t count, uint64_t bound,
                                            uint8_t *restrict flags) {
    for (size_t i = 0; i < count; i++) flags[i] = codes[i] <= bound;
}
SIMD_KERNEL(void, flag_at_most, (const uint64_t *codes, uint32_t count, uint64_t bound, uint8_t *flags),
            (codes, count, bound, flags))

/* Flags the rows that the first code of the first key does not put after the bound. */
static void flag_candidates(Arena *scratch, const Key *key, const Key *bound, uint32_t count, uint8_t *flags) {
    const uint8_t *nulls = key->vector->nulls;
    bool bound_is_null = vector_is_null(bound->vector, 0);
    if (bound_is_null || !has_codes(key)) {
        memset(flags, !bound_is_null || !key->nulls_first, count);
    } else {
        uint64_t *codes = arena_array(scratch, uint64_t, count), bound_code;
        load_codes(key, NULL, count, 0, codes);
        load_codes(bound, NULL, 1, 0, &bound_code);
        flag_at_most(codes, count, bound_code, flags);
    }
    uint8_t null_flag = key->nulls_first || bound_is_null;
    if (nulls)
        for (uint32_t i = 0; i < count; i++) flags[i] = nulls[i] ? null_flag : flags[i];
}

uint32_t sort_rows_before(Arena *scratch, const Vector *const *keys, const SortKey *order, uint32_t key_count,
                          uint32_t row_count, const Vector *const *bound, uint32_t *rows) {
    if (key_count == 0) return 0;
    Key *bounds = keys_prepare(scratch, bound, order, key_count), *own = arena_array(scratch, Key, key_count);
    for (uint32_t i = 0; i < key_count; i++) {
        own[i] = bounds[i];
        own[i].vector = keys[i];
    }
    /* Codes compare only between vectors of one width. */
    own[0].vector = vector_flat(scratch, keys[0]);
    bounds[0].vector = vector_flat(scratch, bound[0]);
    uint8_t *flags = arena_alloc(scratch, row_count);
    flag_candidates(scratch, own, bounds, row_count, flags);
    uint32_t candidates = rows_where(flags, row_count, rows), kept = 0;
    if (candidates == 0) return 0;

    for (uint32_t i = 0; i < key_count; i++) own[i].vector = vector_gather(scratch, own[i].vector, rows, candidates);
    for (uint32_t i = 0; i < candidates; i++) {
        rows[kept] = rows[i];
        kept += row_precedes(own, i, bounds, 0, key_count);
    }
    return kept;
}

/* Wide decimals that fit 64 bits get the codes that they would have in a narrow vector. */
static void load_clamped_codes(const Key *key, uint64_t *codes) {
    const int128_t *values = key->vector->values;
    for (size_t i = 0; i < key->vector->count; i++) {
        uint64_t code = (uint64_t)(int64_t)MIN(MAX(values[i], (int128_t)INT64_MIN), (int128_t)INT64_MAX) ^ SIGN_BIT;
        codes[i] = key->descending ? ~code : code;
    }
}

const uint64_t *sort_leading_codes(Arena *arena, const Vector *key, SortKey order) {
    const Key *flat = keys_prepare(arena, &key, &order, 1);
    uint64_t *codes = arena_array(arena, uint64_t, key->count), null_code = order.nulls_first ? 0 : UINT64_MAX;
    if (flat->storage == STORAGE_INT128 && flat->vector->width == sizeof(int128_t))
        load_clamped_codes(flat, codes);
    else
        load_codes(flat, NULL, key->count, 0, codes);
    for (size_t i = 0; key->nulls && i < key->count; i++) codes[i] = key->nulls[i] ? null_code : codes[i];
    return codes;
}
