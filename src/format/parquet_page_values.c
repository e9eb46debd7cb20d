/* A page stores no value for a NULL. Where most entries of a piece are wanted, all its values are decoded and then
 * spread out. Otherwise the wanted entries are turned into `picks`: for each, the place of its value among the piece's
 * values (for a NULL, that of a neighbour). The layout's decoder moves past those values and gives the picked ones.
 *     levels 1 0 1 1, wanted 1 3  =>  3 values, picks 1 2, NULL flags 1 0 */
#include "format/parquet_page_values.h"

#include "base/cpu.h"
#include "base/error.h"
#include "format/parquet_encodings.h"
#include "format/parquet_nulls.h"

enum {
    /* Work on a dictionary's entries is worth caching if it is small and each entry serves several rows. */
    MAX_SHARED_ENTRIES = 1 << 15,
    MIN_ROWS_PER_SHARED_ENTRY = 3,
    /* With fewer picks than one in this many values, the indexes between them are not unpacked. */
    SPARSE_PICKS = 40,
    /* With more than one entry in this many wanted, spreading all indexes costs less than placing those. */
    DENSE_PICKS = 6,
};

/* The values of a piece. picks is NULL if all are wanted. */
typedef struct Picks {
    uint32_t value_count;
    const uint32_t *picks;
    uint32_t count;
} Picks;

static void require(const PageDecoder *decoder, bool condition, const char *cause) {
    if (UNLIKELY(!condition)) pages_fail(&decoder->pages, cause);
}

static void require_values(const PageDecoder *decoder, bool condition) {
    require(decoder, condition, "a page's values are invalid or end early");
}

static void *allocate(Arena *arena, size_t count, size_t width) {
    return arena_alloc(arena, count * width + RUNS_SLACK);
}

void page_decoder_init(PageDecoder *decoder, Arena *arena, const Type *type) {
    decoder->type = type;
    pages_init(&decoder->pages, arena);
    page_buffer_init(&decoder->dictionary_page, arena);
    page_buffer_init(&decoder->page, arena);
    decoder->dictionary_arena = arena_create(arena);
    decoder->page_arena = arena_create(arena);
}

static Vector *wrap_values(const PageDecoder *decoder, Arena *arena, const void *values, uint32_t count) {
    Vector *vector = vector_wrap(arena, decoder->type, count, values, NULL);
    vector->width = decoder->conversion.out_width;
    return vector;
}

/* Makes a wide decimal narrow, in place, if all its values allow. */
static void narrow_decimals(Vector *vector) {
    int64_t *words = vector->values, excess = 0;
    for (size_t i = 0; i < vector->count; i++) excess |= words[2 * i + 1] ^ words[2 * i] >> 63;
    if (excess) return;
    for (size_t i = 0; i < vector->count; i++) words[i] = words[2 * i];
    vector->width = 8;
}

/* Physical values as a flat vector, which points to them if it can. */
static Vector *convert_values(const PageDecoder *decoder, Arena *arena, const void *physical, uint32_t count) {
    const Conversion *conversion = &decoder->conversion;
    if (conversion_is_identity(conversion) && (uintptr_t)physical % MIN(conversion->in_width, 8U) == 0)
        return wrap_values(decoder, arena, physical, count);
    Vector *vector = wrap_values(decoder, arena, allocate(arena, count, conversion->out_width), count);
    ConversionResult result = conversion_run(conversion, arena, physical, count, vector->values);
    const char *path = decoder->pages.source->path, *column = decoder->pages.column;
    if (result == CONVERSION_OVERFLOW)
        parquet_fail(path, "Column `%s` holds a value that does not fit the type %s.", column,
                     type_sql(arena, decoder->type));
    if (result == CONVERSION_ANCIENT)
        error_raise("INCONSISTENT_BEHAVIOR_CROSS_VERSION.READ_ANCIENT_DATETIME",
                    "Column `%s` of file %s holds timestamps before 1900 in Spark 2's hybrid calendar, which miter "
                    "reads only if the file says that they were written in UTC.",
                    column, path);
    if (decoder->type->id == TYPE_DECIMAL && vector->width == 16) narrow_decimals(vector);
    return vector;
}

static const void *read_array(PageDecoder *decoder, Arena *arena, ByteReader *in, Picks wanted) {
    uint32_t width = decoder->conversion.in_width;
    Bytes values = reader_take(in, (uint64_t)wanted.value_count * width);
    require_values(decoder, !in->failed);
    if (!wanted.picks) return values.data;
    void *picked = allocate(arena, wanted.count, width);
    values_pick(picked, values.data, width, wanted.picks, wanted.count);
    return picked;
}

static const String *read_strings(PageDecoder *decoder, Arena *arena, ByteReader *in, Picks wanted) {
    require_values(decoder, wanted.value_count <= (size_t)(in->end - in->at) / 4);
    String *strings = allocate(arena, wanted.count, sizeof *strings);
    if (!wanted.picks) {
        require_values(decoder, plain_strings_read(in, strings, wanted.count));
        return strings;
    }
    const char *start = (const char *)in->at;
    uint32_t *offsets = arena_array(arena, uint32_t, wanted.value_count);
    require_values(decoder, plain_strings_locate(in, offsets, wanted.value_count));
    for (uint32_t i = 0; i < wanted.count; i++) {
        const char *value = start + offsets[wanted.picks[i]];
        strings[i] = string_view(value + 4, load_u32(value));
    }
    return strings;
}

static uint32_t *read_runs(PageDecoder *decoder, Arena *scratch, RunDecoder *runs, Picks wanted) {
    uint32_t *out = allocate(scratch, wanted.count, sizeof *out);
    if (wanted.picks && wanted.count < wanted.value_count / SPARSE_PICKS) {
        require_values(decoder, runs_pick(runs, wanted.value_count, wanted.picks, wanted.count, out));
        return out;
    }
    ArenaMark mark = arena_mark(scratch);
    uint32_t *all = wanted.picks ? allocate(scratch, wanted.value_count, sizeof *all) : out;
    require_values(decoder, runs_read(runs, all, wanted.value_count));
    if (wanted.picks) values_pick(out, all, sizeof *all, wanted.picks, wanted.count);
    arena_rewind(scratch, mark);
    return out;
}

/* Gives the largest. */
static ALWAYS_INLINE uint32_t narrow_to_bytes_loop(const uint32_t *restrict in, uint8_t *restrict out, uint32_t count) {
    uint32_t max = 0;
    for (uint32_t i = 0; i < count; i++) {
        out[i] = (uint8_t)in[i];
        max = MAX(max, in[i]);
    }
    return max;
}
SIMD_KERNEL(uint32_t, narrow_to_bytes, (const uint32_t *in, uint8_t *out, uint32_t count), (in, out, count))

static const uint8_t *read_booleans(PageDecoder *decoder, Arena *arena, RunDecoder *runs, Picks wanted) {
    uint8_t *out = allocate(arena, wanted.count, 1);
    require_values(decoder, narrow_to_bytes(read_runs(decoder, arena, runs, wanted), out, wanted.count) <= 1);
    return out;
}

static void load_dictionary(PageDecoder *decoder, Arena *scratch) {
    const PageHeader *header = &decoder->dictionary_header;
    require(decoder, header->type == PAGE_DICTIONARY, "its dictionary is missing");
    require(decoder, header->encoding == ENCODING_PLAIN || header->encoding == ENCODING_PLAIN_DICTIONARY,
            "its dictionary has an unknown encoding");
    Arena *arena = decoder->dictionary_arena;
    arena_reset(arena);
    const uint8_t *page = pages_load(&decoder->pages, scratch, header, &decoder->dictionary_page, 0);
    ByteReader in = {page, page + header->decoded_bytes};
    uint32_t count = header->value_count;
    require_values(decoder, count / 8 <= header->decoded_bytes);
    Picks all = {count, NULL, count};
    RunDecoder bits = runs_start_packed((Bytes){page, header->decoded_bytes}, 1);
    const void *physical;
    switch (decoder->conversion.leaf->physical) {
    case PHYSICAL_BOOLEAN: physical = read_booleans(decoder, arena, &bits, all); break;
    case PHYSICAL_BYTES: physical = read_strings(decoder, arena, &in, all); break;
    default: physical = read_array(decoder, arena, &in, all);
    }
    bool is_shared = count <= MAX_SHARED_ENTRIES && count <= decoder->chunk_values / MIN_ROWS_PER_SHARED_ENTRY;
    /* Most entries of a large dictionary serve one row, and under a filter none. So those in use are converted. */
    bool is_converted = is_shared || conversion_is_identity(&decoder->conversion);
    Vector *entries = is_converted ? convert_values(decoder, arena, physical, count) : NULL;
    if (is_shared) entries->dictionary_id = vector_next_dictionary_id();
    decoder->dictionary = (PageDictionary){physical, entries, count};
}

static Vector *read_indexes(PageDecoder *decoder, Arena *scratch, Picks wanted) {
    const PageDictionary *dictionary = &decoder->dictionary;
    if (!dictionary->physical) load_dictionary(decoder, scratch);
    const uint32_t *indices = read_runs(decoder, scratch, &decoder->runs, wanted);
    require(decoder, values_max(indices, wanted.count) < dictionary->count, "an index lies outside its dictionary");
    if (!dictionary->entries) {
        void *picked = allocate(scratch, wanted.count, decoder->conversion.in_width);
        values_pick_any(picked, dictionary->physical, decoder->conversion.in_width, indices, wanted.count);
        return convert_values(decoder, scratch, picked, wanted.count);
    }
    Vector *vector = arena_alloc(scratch, sizeof *vector);
    *vector = (Vector){.type = decoder->type,
                       .form = VECTOR_DICTIONARY,
                       .count = wanted.count,
                       .entries = dictionary->entries,
                       .indices = indices};
    return vector;
}

static Vector *read_values(PageDecoder *decoder, Arena *scratch, Picks wanted) {
    const void *physical;
    switch (decoder->layout) {
    case LAYOUT_INDEXES: return read_indexes(decoder, scratch, wanted);
    case LAYOUT_BOOLEANS: physical = read_booleans(decoder, scratch, &decoder->runs, wanted); break;
    case LAYOUT_STRINGS: physical = read_strings(decoder, scratch, &decoder->values, wanted); break;
    default: physical = read_array(decoder, scratch, &decoder->values, wanted);
    }
    return convert_values(decoder, scratch, physical, wanted.count);
}

static void skip_values(PageDecoder *decoder, uint32_t count) {
    switch (decoder->layout) {
    case LAYOUT_ARRAY: reader_take(&decoder->values, (uint64_t)count * decoder->conversion.in_width); break;
    case LAYOUT_STRINGS: require_values(decoder, plain_strings_locate(&decoder->values, NULL, count)); break;
    default: require_values(decoder, runs_skip(&decoder->runs, count));
    }
    require_values(decoder, !decoder->values.failed);
}

void page_read_levels(PageDecoder *decoder, Arena *scratch, RunDecoder *levels, uint32_t limit, uint8_t *out,
                      uint32_t count) {
    ArenaMark mark = arena_mark(scratch);
    uint32_t *wide = allocate(scratch, count, sizeof *wide);
    require(decoder, runs_read(levels, wide, count) && narrow_to_bytes(wide, out, count) <= limit,
            "a page's levels are invalid or end early");
    arena_rewind(scratch, mark);
}

/* Gives the levels too, unless there are only two and nobody needs them. */
static uint8_t *read_nulls(PageDecoder *decoder, Arena *scratch, uint32_t count, bool with_levels, NullBits *nulls) {
    uint8_t full_level = decoder->conversion.leaf->definition_level;
    if (full_level == 1 && !with_levels) {
        require(decoder, nulls_read(nulls, &decoder->definitions, count), "a page's levels are invalid or end early");
        return NULL;
    }
    uint8_t *levels = allocate(scratch, count, 1);
    page_read_levels(decoder, scratch, &decoder->definitions, full_level, levels, count);
    nulls_from_levels(nulls, levels, full_level, count);
    return levels;
}

static void *pick_entries(Arena *scratch, void *all, uint32_t width, ParquetRows piece) {
    if (!piece.rows) return all;
    void *picked = allocate(scratch, piece.count, width);
    values_pick(picked, all, width, piece.rows, piece.count);
    return picked;
}

static Vector *null_values(const PageDecoder *decoder, Arena *scratch, uint32_t count) {
    Vector *vector = wrap_values(decoder, scratch, arena_calloc(scratch, (size_t)count * sizeof(String)), count);
    vector->nulls = memset(arena_alloc(scratch, count), 1, count);
    return vector;
}

static Vector *read_and_spread(PageDecoder *decoder, Arena *scratch, const NullBits *nulls, ParquetRows piece) {
    uint32_t value_count = nulls->count - nulls->null_count;
    Vector *vector = read_values(decoder, scratch, (Picks){value_count, NULL, value_count});
    bool is_flat = vector->form == VECTOR_FLAT;
    uint32_t width = is_flat ? vector->width : sizeof *vector->indices;
    void *spread = allocate(scratch, piece.span, width);
    nulls_spread(nulls, is_flat ? vector->values : vector->indices, width, spread);
    spread = pick_entries(scratch, spread, width, piece);
    if (is_flat)
        vector->values = spread;
    else
        vector->indices = spread;
    uint8_t *flags = allocate(scratch, piece.span, 1);
    nulls_to_flags(nulls, flags);
    vector->nulls = pick_entries(scratch, flags, 1, piece);
    if (piece.rows && !memchr(vector->nulls, 1, piece.count)) vector->nulls = NULL;
    vector->count = piece.count;
    return vector;
}

static Vector *read_placed(PageDecoder *decoder, Arena *scratch, const NullBits *nulls, ParquetRows piece) {
    uint32_t *places = allocate(scratch, piece.count, sizeof *places);
    uint8_t *flags = allocate(scratch, piece.count, 1);
    bool any_null = nulls_place(nulls, piece.rows, piece.count, places, flags);
    Vector *vector = read_values(decoder, scratch, (Picks){nulls->count - nulls->null_count, places, piece.count});
    vector->nulls = any_null ? flags : NULL;
    return vector;
}

Entries page_read(PageDecoder *decoder, Arena *scratch, ParquetRows piece, bool with_definitions) {
    NullBits nulls;
    nulls.null_count = 0;
    uint8_t *levels = decoder->has_nulls ? read_nulls(decoder, scratch, piece.span, with_definitions, &nulls) : NULL;
    Entries entries = {0};
    if (nulls.null_count > 0 && with_definitions) entries.definitions = pick_entries(scratch, levels, 1, piece);
    if (nulls.null_count == piece.span || decoder->all_null)
        entries.vector = null_values(decoder, scratch, piece.count);
    else if (nulls.null_count == 0)
        entries.vector = read_values(decoder, scratch, (Picks){piece.span, piece.rows, piece.count});
    else if (!piece.rows || (decoder->layout == LAYOUT_INDEXES && decoder->dictionary.entries &&
                             piece.count > piece.span / DENSE_PICKS))
        entries.vector = read_and_spread(decoder, scratch, &nulls, piece);
    else
        entries.vector = read_placed(decoder, scratch, &nulls, piece);
    return entries;
}

void page_skip(PageDecoder *decoder, Arena *scratch, uint64_t entry_count) {
    uint64_t value_count = entry_count;
    for (uint64_t done = 0; decoder->has_nulls && done < entry_count; done += BATCH_MAX_ROWS) {
        ArenaMark mark = arena_mark(scratch);
        NullBits nulls;
        read_nulls(decoder, scratch, (uint32_t)MIN(entry_count - done, BATCH_MAX_ROWS), false, &nulls);
        value_count -= nulls.null_count;
        arena_rewind(scratch, mark);
    }
    if (value_count > 0 && !decoder->all_null) skip_values(decoder, (uint32_t)value_count);
}

/* The deprecated encoding of levels fills each byte from its highest bit. */
static RunDecoder open_reversed_levels(PageDecoder *decoder, ByteReader *in, uint32_t width, uint32_t count) {
    Bytes reversed = reader_take(in, DIVIDE_UP((uint64_t)count * width, 8));
    uint8_t *packed = arena_calloc(decoder->page_arena, reversed.length + PAGE_SLACK);
    for (uint64_t bit = 0; !in->failed && bit < (uint64_t)count * width; bit++) {
        uint64_t target = bit / width * width + (width - 1 - bit % width);
        packed[target / 8] |= (uint8_t)((reversed.data[bit / 8] >> (7 - bit % 8) & 1) << target % 8);
    }
    return runs_start_packed((Bytes){packed, reversed.length}, width);
}

static Bytes take_sized(ByteReader *in) {
    return reader_take(in, load_u32(reader_take(in, 4).data));
}

static RunDecoder open_levels(PageDecoder *decoder, const PageHeader *header, ByteReader *in, bool repetitions) {
    const ParquetNode *leaf = decoder->conversion.leaf;
    uint32_t width = bit_length(repetitions ? leaf->repetition_level : leaf->definition_level);
    if (header->type == PAGE_DATA_V2)
        return runs_start(reader_take(in, repetitions ? header->repetition_bytes : header->definition_bytes), width);
    if (width == 0) return (RunDecoder){0};
    Encoding encoding = repetitions ? header->repetition_encoding : header->definition_encoding;
    if (encoding == ENCODING_BIT_PACKED) return open_reversed_levels(decoder, in, width, header->value_count);
    require(decoder, encoding == ENCODING_RLE, "a page's levels have an unknown encoding");
    return runs_start(take_sized(in), width);
}

static Bytes decode_whole_page(PageDecoder *decoder, const PageHeader *header, Bytes page) {
    const ParquetNode *leaf = decoder->conversion.leaf;
    Physical physical = leaf->physical;
    Arena *arena = decoder->page_arena;
    uint32_t width = decoder->conversion.in_width, count = header->value_count;
    if (header->encoding == ENCODING_DELTA && (physical == PHYSICAL_INT32 || physical == PHYSICAL_INT64))
        return decode_deltas(arena, page, width, count);
    if (header->encoding == ENCODING_DELTA_LENGTHS && physical == PHYSICAL_BYTES)
        return decode_delta_lengths(arena, page, count);
    if (header->encoding == ENCODING_DELTA_PREFIXES && physical >= PHYSICAL_BYTES)
        return decode_delta_prefixes(arena, page, physical == PHYSICAL_FIXED ? width : 0, count);
    if (header->encoding == ENCODING_BYTE_STREAM_SPLIT && physical != PHYSICAL_BOOLEAN && physical != PHYSICAL_BYTES)
        return decode_byte_streams(arena, page, width);
    parquet_fail(decoder->pages.source->path, "Column `%s` has encoding %u, which is unknown for its type.", leaf->name,
                 header->encoding);
}

static void open_values(PageDecoder *decoder, const PageHeader *header, Bytes page) {
    Physical physical = decoder->conversion.leaf->physical;
    decoder->values = (ByteReader){page.data, page.data + page.length};
    if (page.length == 0) {
        decoder->layout = LAYOUT_ARRAY;
    } else if (header->encoding == ENCODING_DICTIONARY || header->encoding == ENCODING_PLAIN_DICTIONARY) {
        require_values(decoder, page.data[0] <= 32);
        decoder->layout = LAYOUT_INDEXES;
        decoder->runs = runs_start((Bytes){page.data + 1, page.length - 1}, page.data[0]);
    } else if (physical == PHYSICAL_BOOLEAN && header->encoding == ENCODING_RLE) {
        decoder->layout = LAYOUT_BOOLEANS;
        decoder->runs = runs_start(take_sized(&decoder->values), 1);
    } else if (physical == PHYSICAL_BOOLEAN && header->encoding == ENCODING_PLAIN) {
        decoder->layout = LAYOUT_BOOLEANS;
        decoder->runs = runs_start_packed(page, 1);
    } else if (header->encoding == ENCODING_PLAIN) {
        decoder->layout = physical == PHYSICAL_BYTES ? LAYOUT_STRINGS : LAYOUT_ARRAY;
    } else {
        Bytes array = decode_whole_page(decoder, header, page);
        require_values(decoder, array.data);
        decoder->layout = LAYOUT_ARRAY;
        decoder->values = (ByteReader){array.data, array.data + array.length};
    }
}

void page_open(PageDecoder *decoder, Arena *scratch, const PageHeader *header) {
    arena_reset(decoder->page_arena);
    if (header->type == PAGE_DATA_V2) decoder->skew = -(header->definition_bytes + header->repetition_bytes) % 64;
    const uint8_t *page = pages_load(&decoder->pages, scratch, header, &decoder->page, decoder->skew);
    ByteReader in = {page, page + header->decoded_bytes};
    decoder->repetitions = open_levels(decoder, header, &in, true);
    decoder->definitions = open_levels(decoder, header, &in, false);
    require(decoder, !in.failed, "a page's levels run past its end");
    decoder->skew = -(uint32_t)(in.at - page) % 64;
    uint32_t full_level = decoder->conversion.leaf->definition_level;
    decoder->has_nulls = full_level > 0 && !runs_all_equal(decoder->definitions, full_level, header->value_count);
    if (!decoder->all_null) open_values(decoder, header, (Bytes){in.at, (size_t)(in.end - in.at)});
}
