/* Finds the pages that hold the wanted entries, and joins the pieces that they give. A page's body is read only when
 * an entry of it is wanted, and the dictionary only when such a page uses it. */
#include "base/error.h"
#include "format/parquet_page_values.h"

struct Leaf {
    PageDecoder decoder;
    const ParquetChunk *chunk;
    uint64_t entry;    /* The next that the decoder would give, counted within the chunk. */
    uint64_t page_end; /* The first after the current page. */

    /* For a leaf in a list, whose rows end only where a later entry's repetition level is 0. */
    uint64_t row;       /* The next to give. */
    uint8_t *lookahead; /* Repetition levels from `entry` on. */
    uint32_t lookahead_first, lookahead_end;
};

Leaf *leaf_create(Arena *arena, const Type *type) {
    Leaf *leaf = arena_new(arena, Leaf);
    page_decoder_init(&leaf->decoder, arena, type);
    leaf->lookahead = arena_alloc(arena, BATCH_MAX_ROWS);
    return leaf;
}

static void rewind_chunk(Leaf *leaf) {
    leaf->decoder.pages.next = leaf->chunk->pages.offset;
    leaf->page_end = leaf->entry = leaf->row = 0;
    leaf->lookahead_first = leaf->lookahead_end = 0;
}

void leaf_start(Leaf *leaf, const ByteSource *source, const ParquetShape *shape, const ParquetChunk *chunk) {
    PageDecoder *decoder = &leaf->decoder;
    if (leaf->chunk == chunk && decoder->pages.source == source) return;
    leaf->chunk = chunk;
    pages_start(&decoder->pages, source, shape->node->name, chunk);
    decoder->all_null = shape->type->id == TYPE_NULL || decoder->type->id == TYPE_NULL;
    decoder->conversion = decoder->all_null ? (Conversion){.leaf = shape->node, .out_width = type_width(decoder->type)}
                                            : conversion_plan(shape, decoder->type);
    decoder->chunk_values = chunk->value_count;
    decoder->dictionary_header = (PageHeader){0};
    decoder->dictionary = (PageDictionary){0};
    rewind_chunk(leaf);
}

/* Opens the page that holds this entry, which lies after the current page. */
static void open_page_of(Leaf *leaf, Arena *scratch, uint64_t entry) {
    PageDecoder *decoder = &leaf->decoder;
    PageHeader header = {0};
    while (entry >= leaf->page_end) {
        header = pages_next(&decoder->pages);
        if (header.type == PAGE_DICTIONARY && leaf->page_end == 0) {
            decoder->dictionary_header = header;
        } else if (header.type == PAGE_DATA_V1 || header.type == PAGE_DATA_V2) {
            leaf->entry = leaf->page_end;
            leaf->page_end += header.value_count;
        } else if (header.type != PAGE_INDEX) {
            pages_fail(&decoder->pages, "a page is of an unknown kind or out of place");
        }
    }
    if (leaf->page_end > leaf->chunk->value_count)
        pages_fail(&decoder->pages, "it has more values than the footer says");
    page_open(decoder, scratch, &header);
}

/* A copy of a piece that outlives its page. */
static const Vector *detach(Arena *scratch, const Vector *piece) {
    if (piece->form == VECTOR_DICTIONARY) return piece;
    Vector *copy = arena_copy(scratch, piece, sizeof *piece);
    copy->values = arena_copy(scratch, piece->values, (size_t)piece->count * piece->width);
    if (type_storage(piece->type) != STORAGE_STRING) return copy;

    /* The long strings of a piece lie in order in one buffer, so one copy moves them all. */
    String *first = copy->values, *last = first + copy->count - 1;
    while (first <= last && first->length <= STRING_INLINE_BYTES) first++;
    if (first > last) return copy;
    while (last->length <= STRING_INLINE_BYTES) last--;
    const char *start = first->pointer;
    uint64_t shift =
        (uintptr_t)arena_copy(scratch, start, (size_t)(last->pointer - start) + last->length) - (uintptr_t)start;
    for (String *string = first; string <= last; string++)
        string->words[1] += string->length > STRING_INLINE_BYTES ? shift : 0;
    return copy;
}

typedef LIST(Entries) EntriesList;

/* Joins one byte per row of each piece; `absent` stands in where a piece has none. NULL if no piece has any. */
static uint8_t *join_bytes(Arena *scratch, EntriesList pieces, uint32_t count, bool definitions, uint8_t absent) {
    uint8_t *joined = NULL;
    uint32_t done = 0;
    list_each (piece, pieces) {
        const uint8_t *bytes = definitions ? piece->definitions : piece->vector->nulls;
        if (bytes && !joined) joined = memset(arena_alloc(scratch, count), absent, count);
        if (bytes) memcpy(joined + done, bytes, piece->vector->count);
        done += piece->vector->count;
    }
    return joined;
}

static Vector *join_indices(Arena *scratch, EntriesList pieces, uint32_t count) {
    Vector *joined = arena_copy(scratch, pieces.items[0].vector, sizeof *joined);
    uint32_t *indices = arena_array(scratch, uint32_t, count);
    joined->count = count;
    joined->indices = indices;
    list_each (piece, pieces)
        indices = mempcpy(indices, piece->vector->indices, piece->vector->count * sizeof *indices);
    return joined;
}

static Vector *join_values(Arena *scratch, EntriesList pieces, uint32_t count) {
    uint32_t width = 0;
    list_each (piece, pieces) {
        piece->vector = vector_flat_narrow(scratch, piece->vector);
        width = MAX(width, piece->vector->width);
    }
    char *values = arena_alloc(scratch, (size_t)count * width);
    Vector *joined = vector_wrap(scratch, pieces.items[0].vector->type, count, values, NULL);
    joined->width = width;
    list_each (piece, pieces) {
        const Vector *part = piece->vector->width == width ? piece->vector : vector_flat(scratch, piece->vector);
        values = mempcpy(values, part->values, (size_t)part->count * width);
    }
    return joined;
}

static Entries join_pieces(const Leaf *leaf, Arena *scratch, EntriesList pieces, uint32_t count) {
    bool all_indices = true;
    list_each (piece, pieces) all_indices &= piece->vector->form == VECTOR_DICTIONARY;
    Vector *joined = all_indices ? join_indices(scratch, pieces, count) : join_values(scratch, pieces, count);
    joined->nulls = join_bytes(scratch, pieces, count, false, 0);
    return (Entries){joined, join_bytes(scratch, pieces, count, true, leaf->decoder.conversion.leaf->definition_level)};
}

/* How many of the ascending rows are below the limit. */
static uint32_t count_below(const uint32_t *rows, uint32_t count, uint64_t limit) {
    if (rows[count - 1] < limit) return count;
    uint32_t low = 0;
    while (low < count) {
        uint32_t middle = (low + count) / 2;
        if (rows[middle] < limit)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* The wanted rows, from the `done`th on, that lie in the page of that one. The decoder is left at piece.first. */
static ParquetRows next_piece(Leaf *leaf, Arena *scratch, ParquetRows wanted, uint32_t done) {
    uint64_t row = wanted.first + (wanted.rows ? wanted.rows[done] : done);
    if (row >= leaf->page_end) open_page_of(leaf, scratch, row);
    ParquetRows piece = {.first = wanted.rows ? MAX(wanted.first, leaf->entry) : row};
    if (piece.first > leaf->entry) page_skip(&leaf->decoder, scratch, piece.first - leaf->entry);
    if (!wanted.rows) {
        piece.span = piece.count = (uint32_t)MIN(wanted.count - done, leaf->page_end - row);
        return piece;
    }
    piece.rows = wanted.rows + done;
    piece.count = count_below(piece.rows, wanted.count - done, leaf->page_end - wanted.first);
    uint32_t shift = (uint32_t)(piece.first - wanted.first);
    piece.span = piece.rows[piece.count - 1] - shift + 1;
    if (piece.span == piece.count) {
        piece.rows = NULL;
    } else if (shift > 0) {
        uint32_t *shifted = arena_array(scratch, uint32_t, piece.count);
        for (uint32_t i = 0; i < piece.count; i++) shifted[i] = piece.rows[i] - shift;
        piece.rows = shifted;
    }
    return piece;
}

Entries leaf_read(Leaf *leaf, Arena *scratch, ParquetRows wanted, bool with_definitions) {
    if (wanted.first < leaf->entry) rewind_chunk(leaf);
    EntriesList pieces = {0};
    for (uint32_t done = 0; done < wanted.count;) {
        ParquetRows piece = next_piece(leaf, scratch, wanted, done);
        Entries entries = page_read(&leaf->decoder, scratch, piece, with_definitions);
        leaf->entry = piece.first + piece.span;
        if (piece.count == wanted.count) return entries;
        done += piece.count;
        if (done < wanted.count) entries.vector = detach(scratch, entries.vector);
        list_push(scratch, &pieces, entries);
    }
    return join_pieces(leaf, scratch, pieces, wanted.count);
}

/* How many of the next entries, all in one page, belong to the current row and the next *rows_left, which it lowers.
 * Their repetition levels are then at *levels. */
static uint32_t next_repeated_piece(Leaf *leaf, Arena *scratch, uint64_t *rows_left, const uint8_t **levels) {
    PageDecoder *decoder = &leaf->decoder;
    if (leaf->lookahead_first == leaf->lookahead_end) {
        if (leaf->entry == leaf->chunk->value_count && *rows_left == 0) return 0;
        if (leaf->entry == leaf->page_end) open_page_of(leaf, scratch, leaf->entry);
        leaf->lookahead_first = 0;
        leaf->lookahead_end = (uint32_t)MIN(leaf->page_end - leaf->entry, BATCH_MAX_ROWS);
        page_read_levels(decoder, scratch, &decoder->repetitions, decoder->conversion.leaf->repetition_level,
                         leaf->lookahead, leaf->lookahead_end);
        if (leaf->entry == 0 && leaf->lookahead[0] != 0) pages_fail(&decoder->pages, "it starts within a row");
    }
    const uint8_t *ahead = *levels = leaf->lookahead + leaf->lookahead_first;
    uint32_t available = leaf->lookahead_end - leaf->lookahead_first, count = 0;
    uint64_t started = 0;
    while (count < available && started + (ahead[count] == 0) <= *rows_left) started += ahead[count++] == 0;
    *rows_left -= started;
    leaf->lookahead_first += count;
    leaf->entry += count;
    return count;
}

Entries leaf_read_repeated(Leaf *leaf, Arena *scratch, uint64_t first_row, uint32_t row_count) {
    PageDecoder *decoder = &leaf->decoder;
    if (first_row < leaf->row) rewind_chunk(leaf);
    const uint8_t *levels;
    uint64_t rows_left = first_row - leaf->row;
    for (uint32_t count; (count = next_repeated_piece(leaf, scratch, &rows_left, &levels)) > 0;)
        page_skip(decoder, scratch, count);

    EntriesList pieces = {0};
    Buffer repetitions = {scratch};
    rows_left = row_count;
    for (uint32_t count; (count = next_repeated_piece(leaf, scratch, &rows_left, &levels)) > 0;) {
        if (repetitions.length + count > INT32_MAX)
            parquet_fail(decoder->pages.source->path, "Column `%s` has more than %d values in one batch of rows.",
                         decoder->pages.column, INT32_MAX);
        buffer_append(&repetitions, levels, count);
        Entries entries = page_read(decoder, scratch, (ParquetRows){.span = count, .count = count}, true);
        /* The rest of the rows, or the search for their end, may open another page. */
        entries.vector = detach(scratch, entries.vector);
        list_push(scratch, &pieces, entries);
    }
    leaf->row = first_row + row_count;
    Entries entries =
        pieces.count == 1 ? pieces.items[0] : join_pieces(leaf, scratch, pieces, (uint32_t)repetitions.length);
    entries.repetitions = (const uint8_t *)repetitions.data;
    return entries;
}
