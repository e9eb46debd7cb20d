/* Lists the places of separators, line breaks and quotes, 64 bytes at a time.
 *
 * Quotes are regular if each one opens a field, closes a field or is escaped, as in any file that a program wrote.
 * Their parity then tells which bytes lie within quotes, and only the marks outside are listed. */
#include "format/byte_masks.h"
#include "format/csv_state.h"

enum {
    BREAKS_AT_ONCE = 2,
    SAMPLE_BYTES = 8 << 10,
    BYTES_PER_QUOTE = 200, /* Where quotes are rarer, it is faster to go from one to the next. */
};

/* Bit masks of the last block, and what all blocks so far have shown. */
typedef struct Quoting {
    uint64_t within; /* From an opening quote to the byte before the closing one. */
    uint64_t closers, borders, escapes;
    uint64_t irregular, escaped;
} Quoting;

/* For each bit, the parity of those up to it. */
static ALWAYS_INLINE uint64_t running_parity(uint64_t bits) {
    for (int shift = 1; shift < 64; shift *= 2) bits ^= bits << shift;
    return bits;
}

/* The borders are the block's separators and line breaks. */
static ALWAYS_INLINE void follow_quotes(Quoting *last, const char *block, uint64_t present, uint64_t borders,
                                        CsvDialect dialect, const ByteMasks *const masks) {
    uint64_t candidates = masks->equal(block, (uint8_t)dialect.escape) & present, escapes = 0;
    if (UNLIKELY(candidates) && dialect.escape != CSV_NO_CHARACTER && dialect.escape != dialect.quote)
        escapes = escape_starts(candidates & ~(last->escapes >> 63));
    uint64_t quotes = masks->equal(block, (uint8_t)dialect.quote) & present & ~behind(escapes, last->escapes, 1);
    uint64_t within = running_parity(quotes) ^ -(last->within >> 63), closers = quotes & ~within;
    uint64_t after_closer = behind(closers, last->closers, 1), after_border = behind(borders, last->borders, 1);
    *last = (Quoting){within,
                      closers,
                      borders,
                      escapes,
                      last->irregular | (quotes & within & ~after_border & ~after_closer) |
                          (after_closer & ~borders & ~quotes),
                      last->escaped | (after_closer & quotes) | escapes};
}

static Quoting quoting_at_line_start(QuoteState state) {
    return (Quoting){.within = state == QUOTES_OPEN ? UINT64_MAX : 0, .borders = UINT64_MAX};
}

static ALWAYS_INLINE uint64_t line_breaks(const char *block, CsvDialect dialect, const ByteMasks *const masks) {
    return masks->equal(block, dialect.line_ends[0]) | masks->equal(block, dialect.line_ends[1]);
}

static bool parity_pays(const CsvDialect *dialect, Text text) {
    uint16_t quotes = 0, sampled = (uint16_t)MIN(text.length, (size_t)SAMPLE_BYTES);
    for (size_t i = 0; i < sampled; i++) quotes += text.bytes[i] == (char)dialect->quote;
    return quotes > sampled / BYTES_PER_QUOTE && csv_is_plain(dialect) && dialect->comment == CSV_NO_CHARACTER &&
           dialect->quote != CSV_NO_CHARACTER && dialect->escape != (uint8_t)dialect->separator[0] &&
           !csv_is_line_end(dialect, (char)dialect->escape);
}

static ALWAYS_INLINE QuoteState skim_quotes_loop(CsvDialect dialect, Text lines, QuoteState state,
                                                 const ByteMasks *const masks) {
    Quoting quoting = quoting_at_line_start(state);
    for (size_t at = 0; at < lines.length; at += BLOCK_BYTES) {
        const char *block = lines.bytes + at;
        uint64_t borders = masks->equal(block, (uint8_t)dialect.separator[0]) | line_breaks(block, dialect, masks);
        follow_quotes(&quoting, block, bytes_present(lines.length - at), borders, dialect, masks);
    }
    return quoting.irregular ? QUOTES_UNKNOWN : quoting.within >> 63 ? QUOTES_OPEN : QUOTES_CLOSED;
}
BYTE_MASKS_KERNEL(QuoteState, skim_quotes, (CsvDialect dialect, Text lines, QuoteState state), dialect, lines, state)

QuoteState csv_skim_regular(const CsvDialect *dialect, Text lines, QuoteState state) {
    return parity_pays(dialect, lines) ? skim_quotes(*dialect, lines, state) : QUOTES_UNKNOWN;
}

/* Where the next places are written. Each list needs room for a block's worth more than it gets. */
typedef struct MarkLists {
    uint32_t *marks, *breaks;
    bool is_ascii, is_regular, has_escapes;
} MarkLists;

static ALWAYS_INLINE MarkLists list_marks(CsvDialect dialect, CsvText text, MarkLists out, const bool as_regular,
                                          const ByteMasks *const masks) {
    uint8_t quote = dialect.quote == CSV_NO_CHARACTER ? dialect.line_ends[0] : (uint8_t)dialect.quote;
    Quoting quoting = quoting_at_line_start(QUOTES_CLOSED);
    uint64_t not_ascii = 0;
    for (uint32_t at = 0; at < text.length; at += BLOCK_BYTES) {
        const char *block = text.bytes + at;
        uint64_t listed = bytes_present(text.length - at), breaks = line_breaks(block, dialect, masks);
        uint64_t separators = masks->equal(block, (uint8_t)dialect.separator[0]);
        not_ascii |= masks->within(block, 0x80, 0xff) & listed;
        if (as_regular) {
            follow_quotes(&quoting, block, listed, separators | breaks, dialect, masks);
            listed &= ~quoting.within;
        } else {
            breaks |= masks->equal(block, quote);
        }
        out.marks = masks->list(out.marks, at, (separators | breaks) & listed);
        out.breaks = list_in_steps(out.breaks, at, breaks & listed, BREAKS_AT_ONCE);
    }
    out.is_ascii = not_ascii == 0;
    out.is_regular = as_regular && !quoting.irregular && !(quoting.within >> 63);
    out.has_escapes = quoting.escaped;
    return out;
}

static ALWAYS_INLINE MarkLists find_marks_loop(CsvDialect dialect, CsvText text, MarkLists out, bool as_regular,
                                               const ByteMasks *const masks) {
    return as_regular ? list_marks(dialect, text, out, true, masks) : list_marks(dialect, text, out, false, masks);
}
BYTE_MASKS_KERNEL(MarkLists, find_marks, (CsvDialect dialect, CsvText text, MarkLists out, bool as_regular), dialect,
                  text, out, as_regular)

static void check_utf8(const CsvFile *file, CsvText text) {
    Text all = {text.bytes, text.length};
    if (utf8_is_valid(all)) return;
    size_t at = 0;
    for (size_t next = 0; utf8_decode(all, &next) >= 0;) at = next;
    csv_raise(file, "MALFORMED_CHARACTER_CODING", text.file_offset + at,
              "the byte 0x%02X is not UTF-8. Name the file's encoding in the option `encoding`, such as "
              "'windows-1252' or 'UTF-16'.",
              (uint8_t)text.bytes[at]);
}

CsvCursor csv_cursor(const CsvFile *file, Arena *arena, CsvText text) {
    const CsvDialect *dialect = &file->dialect;
    size_t room = (size_t)text.length + BLOCK_BYTES;
    MarkLists lists = {arena_array(arena, uint32_t, room), arena_array(arena, uint32_t, room)}, ends = {0};
    if (parity_pays(dialect, (Text){text.bytes, text.length})) ends = find_marks(*dialect, text, lists, true);
    if (!ends.is_regular) ends = find_marks(*dialect, text, lists, false);
    if (!ends.is_ascii) check_utf8(file, text);
    return (CsvCursor){file, text, lists.marks, lists.breaks, ends.marks, ends.is_regular, ends.has_escapes};
}
