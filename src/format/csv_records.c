/* Cuts text into fields. A SIMD pass lists the places of all separators, line breaks and quotes, 64 bytes at a time;
 * the parser then steps from mark to mark and never looks at the bytes between. */
#include <utf8proc.h>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "base/cpu.h"
#include "format/csv_state.h"

enum { BLOCK_BYTES = 64, MARK_KINDS = 4, MARKS_AT_ONCE = 8 };

/* One bit per byte of a block. */
typedef struct BlockMasks {
    uint64_t marks;
    uint64_t not_ascii;
} BlockMasks;

typedef BlockMasks (*Classify)(const char *block, const uint8_t *kinds);

static ALWAYS_INLINE BlockMasks classify_portable(const char *block, const uint8_t *kinds) {
    BlockMasks masks = {0};
    for (uint32_t i = 0; i < BLOCK_BYTES; i++) {
        uint8_t byte = (uint8_t)block[i];
        masks.marks |= (uint64_t)((byte == kinds[0]) | (byte == kinds[1]) | (byte == kinds[2]) | (byte == kinds[3]))
                       << i;
        masks.not_ascii |= (uint64_t)(byte >> 7) << i;
    }
    return masks;
}

/* Returns whether some byte is not ASCII. */
static ALWAYS_INLINE bool find_marks_loop(CsvText text, const uint8_t *kinds, uint32_t *out, const Classify classify) {
    uint64_t not_ascii = 0;
    for (uint32_t at = 0; at < text.length; at += BLOCK_BYTES) {
        BlockMasks masks = classify(text.bytes + at, kinds);
        uint64_t inside = text.length - at >= BLOCK_BYTES ? ~UINT64_C(0) : (UINT64_C(1) << (text.length - at)) - 1;
        uint64_t marks = masks.marks & inside;
        not_ascii |= masks.not_ascii & inside;
        uint32_t *end = out + __builtin_popcountll(marks);
        /* Writing past the end costs less than a branch on each mark. */
        do {
            for (int i = 0; i < MARKS_AT_ONCE; i++, marks &= marks - 1)
                out[i] = at + (uint32_t)__builtin_ctzll(marks | UINT64_C(1) << 63);
            out += MARKS_AT_ONCE;
        } while (marks);
        out = end;
    }
    return not_ascii != 0;
}

#if defined(__x86_64__)
static TARGET_AVX2 ALWAYS_INLINE BlockMasks classify_avx2(const char *block, const uint8_t *kinds) {
    BlockMasks masks = {0};
    for (int half = 0; half < BLOCK_BYTES; half += 32) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)(block + half)), found = _mm256_setzero_si256();
        for (int i = 0; i < MARK_KINDS; i++)
            found = _mm256_or_si256(found, _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8((char)kinds[i])));
        masks.marks |= (uint64_t)(uint32_t)_mm256_movemask_epi8(found) << half;
        masks.not_ascii |= (uint64_t)(uint32_t)_mm256_movemask_epi8(bytes) << half;
    }
    return masks;
}

static TARGET_AVX512 ALWAYS_INLINE BlockMasks classify_avx512(const char *block, const uint8_t *kinds) {
    __m512i bytes = _mm512_loadu_si512(block);
    BlockMasks masks = {0, _mm512_movepi8_mask(bytes)};
    for (int i = 0; i < MARK_KINDS; i++) masks.marks |= _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8((char)kinds[i]));
    return masks;
}

static TARGET_AVX2 bool find_marks_avx2(CsvText text, const uint8_t *restrict kinds, uint32_t *restrict out) {
    return find_marks_loop(text, kinds, out, classify_avx2);
}

static TARGET_AVX512 bool find_marks_avx512(CsvText text, const uint8_t *restrict kinds, uint32_t *restrict out) {
    return find_marks_loop(text, kinds, out, classify_avx512);
}
#endif

static bool find_marks(CsvText text, const uint8_t *restrict kinds, uint32_t *restrict out) {
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512) return find_marks_avx512(text, kinds, out);
    if (cpu_level == CPU_AVX2) return find_marks_avx2(text, kinds, out);
#endif
    return find_marks_loop(text, kinds, out, classify_portable);
}

static void check_utf8(const CsvFile *file, CsvText text) {
    const uint8_t *bytes = (const uint8_t *)text.bytes;
    for (uint32_t at = 0; at < text.length;) {
        if (!(load_u64(bytes + at) & UINT64_C(0x8080808080808080))) {
            at += 8;
            continue;
        }
        int32_t character;
        utf8proc_ssize_t length = bytes[at] < 0x80 ? 1 : utf8proc_iterate(bytes + at, text.length - at, &character);
        if (length < 0)
            csv_raise(file, "MALFORMED_CHARACTER_CODING", text.file_offset + at,
                      "the byte 0x%02X is not UTF-8. Name the file's encoding in the option `encoding`, such as "
                      "'windows-1252' or 'UTF-16'.",
                      bytes[at]);
        at += (uint32_t)length;
    }
}

CsvCursor csv_cursor(const CsvFile *file, Arena *arena, CsvText text) {
    const CsvDialect *dialect = &file->dialect;
    uint8_t kinds[MARK_KINDS] = {(uint8_t)dialect->separator[0], dialect->line_ends[0], dialect->line_ends[1],
                                 dialect->quote == CSV_NO_CHARACTER ? dialect->line_ends[0] : (uint8_t)dialect->quote};
    uint32_t *marks = arena_array(arena, uint32_t, (size_t)text.length + MARKS_AT_ONCE);
    if (find_marks(text, kinds, marks)) check_utf8(file, text);
    return (CsvCursor){.file = file, .text = text, .marks = marks};
}

CsvRecords csv_records_new(Arena *arena, uint32_t column_count, const bool *wanted, uint32_t capacity) {
    CsvRecords records = {.capacity = capacity,
                          .column_count = column_count,
                          .columns = arena_array(arena, CsvSpan *, column_count),
                          .starts = arena_array(arena, uint32_t, capacity),
                          .ends = arena_array(arena, uint32_t, capacity),
                          .field_counts = arena_array(arena, uint32_t, capacity)};
    CsvSpan *unwanted = arena_array(arena, CsvSpan, capacity);
    for (uint32_t i = 0; i < column_count; i++)
        records.columns[i] = !wanted || wanted[i] ? arena_array(arena, CsvSpan, capacity) : unwanted;
    return records;
}

/* Where a field ends, and the marks after that. */
typedef struct FieldEnd {
    CsvSpan span;
    uint32_t end;
    const uint32_t *marks;
} FieldEnd;

/* The next separator or line break at or after `from`. */
static ALWAYS_INLINE FieldEnd find_field_end(const CsvCursor *cursor, const uint32_t *marks, uint32_t from) {
    const CsvDialect *dialect = &cursor->file->dialect;
    for (;;) {
        uint32_t end = *marks++;
        const char *at = cursor->text.bytes + end;
        if (end < from || (uint8_t)*at == dialect->quote) continue;
        if (dialect->separator_length == 1 || csv_is_line_end(dialect, *at) ||
            strncmp(at, dialect->separator, dialect->separator_length) == 0)
            return (FieldEnd){.end = end, .marks = marks};
    }
}

static CsvSpan trim_span(const CsvCursor *cursor, uint32_t start, uint32_t end) {
    const CsvDialect *dialect = &cursor->file->dialect;
    while (dialect->trim_trailing && end > start && csv_is_blank(dialect, cursor->text.bytes[end - 1])) end--;
    return (CsvSpan){start, end - start};
}

/* Any field at all. Text after a closing quote makes the quotes ordinary characters, as it does in Spark. */
static NOINLINE FieldEnd read_field(const CsvCursor *cursor, const uint32_t *marks, uint32_t start) {
    const CsvDialect *dialect = &cursor->file->dialect;
    const char *text = cursor->text.bytes, *text_end = text + cursor->text.length;
    while (dialect->trim_leading && csv_is_blank(dialect, text[start])) start++;
    if ((uint8_t)text[start] != dialect->quote) {
        FieldEnd field = find_field_end(cursor, marks, start);
        field.span = trim_span(cursor, start, field.end);
        return field;
    }
    bool has_escapes = false;
    const char *content = text + start + 1, *closing = csv_find_closing_quote(dialect, content, text_end, &has_escapes);
    if (closing == text_end)
        csv_raise(cursor->file, "MALFORMED_CSV_RECORD", cursor->text.file_offset + start,
                  "a quote is never closed. If a backslash is an ordinary character here, set the option `escape` to "
                  "the quote; if quotes are, set `quote` to ''.");
    uint32_t after = (uint32_t)(closing + 1 - text), length = (uint32_t)(closing - content);
    FieldEnd field = find_field_end(cursor, marks, after);
    while (after < field.end && csv_is_blank(dialect, text[after])) after++;
    has_escapes = has_escapes || (dialect->escape != CSV_NO_CHARACTER && memchr(content, dialect->escape, length));
    field.span =
        after == field.end ? (CsvSpan){start + 1, length, true, has_escapes} : trim_span(cursor, start, field.end);
    return field;
}

/* Moves to the start of the next record. False at the end of the text. */
static ALWAYS_INLINE bool skip_empty_lines(CsvCursor *cursor) {
    const CsvDialect *dialect = &cursor->file->dialect;
    const char *text = cursor->text.bytes;
    while (cursor->position < cursor->text.length) {
        uint32_t at = cursor->position;
        bool is_comment = (uint8_t)text[at] == dialect->comment;
        while (is_comment ? !csv_is_line_end(dialect, text[at]) : csv_is_blank(dialect, text[at])) at++;
        if (!csv_is_line_end(dialect, text[at])) return true;
        while (*cursor->marks++ < at) continue;
        cursor->position = at + 1;
    }
    return false;
}

static ALWAYS_INLINE void read_record(CsvCursor *cursor, CsvRecords *records, const bool plain) {
    const CsvDialect *dialect = &cursor->file->dialect;
    const char *text = cursor->text.bytes, separator = dialect->separator[0];
    const int quote = dialect->quote;
    CsvSpan *const *columns = records->columns;
    const uint32_t row = records->count, column_count = records->column_count, *marks = cursor->marks;
    uint32_t start = cursor->position, column = 0, filled = 0, end;
    for (;; start = end + (plain ? 1 : dialect->separator_length)) {
        end = *marks++;
        CsvSpan span = {start, end - start};
        if (!plain || UNLIKELY((uint8_t)text[end] == quote)) {
            FieldEnd field = read_field(cursor, marks - 1, start);
            span = field.span;
            end = field.end;
            marks = field.marks;
        }
        if (LIKELY(column < column_count))
            columns[column][row] = span;
        else if (span.length)
            filled = column + 1;
        column++;
        if (text[end] != separator) break;
    }
    records->field_counts[row] = MAX(filled, MIN(column, column_count));
    for (; column < column_count; column++) columns[column][row] = (CsvSpan){0};
    records->starts[row] = cursor->position;
    records->ends[row] = end;
    records->count++;
    cursor->position = end + 1;
    cursor->marks = marks;
}

bool csv_next_records(CsvCursor *cursor, CsvRecords *records) {
    const CsvDialect *dialect = &cursor->file->dialect;
    bool plain = dialect->separator_length == 1 && !dialect->trim_leading && !dialect->trim_trailing;
    records->count = 0;
    while (records->count < records->capacity && skip_empty_lines(cursor)) {
        if (plain)
            read_record(cursor, records, true);
        else
            read_record(cursor, records, false);
    }
    return records->count > 0;
}
