#include "format/lines.h"

#include "base/error.h"
#include "format/byte_masks.h"
#include "format/text_codec.h"

enum { SPLIT_BYTES = 256 << 10, PROBE_BYTES = 4096, SAMPLE_BYTES = 64 << 10, MAX_SEPARATOR_BYTES = 64 };
enum { LISTED_BREAKS = 32 }; /* So few that their lines are still in the first-level cache when they are read. */

LineOptions line_options(OptionList options, const char *whole_key) {
    const char *separator = options_find(options, "lineSep");
    size_t length = separator ? strlen(separator) : 0;
    if (separator && (length == 0 || length > MAX_SEPARATOR_BYTES))
        error_raise("INVALID_OPTIONS", "The option `lineSep` must have 1 to %d bytes.", MAX_SEPARATOR_BYTES);
    return (LineOptions){text_encoding(options), {separator, length}, options_boolean(options, whole_key, false)};
}

/* Where occurrences can overlap, as those of || do, only a reader that starts at the top knows which count. */
static bool overlaps_itself(Text separator) {
    for (size_t shift = 1; shift < separator.length; shift++)
        if (memcmp(separator.bytes, separator.bytes + shift, separator.length - shift) == 0) return true;
    return false;
}

LineFile line_file_open(Arena *arena, LineOptions options, const ByteSource *source) {
    LineFile file = {text_decode(arena, options.encoding, source), options};
    uint64_t size = file.source->size;
    char mark[3] = {0};
    if (size) byte_source_read(file.source, 0, MIN(size, sizeof mark), mark);
    if (memcmp(mark, "\xff\xfe", 2) == 0 || memcmp(mark, "\xfe\xff", 2) == 0)
        error_raise("MALFORMED_CHARACTER_CODING", "The file %s is not UTF-8. Set the option `encoding` to UTF-16.",
                    source->path);
    if (memcmp(mark, "\xef\xbb\xbf", sizeof mark) == 0) file.start = sizeof mark;
    file.split_count =
        options.is_whole || overlaps_itself(options.separator) ? 1 : (uint32_t)DIVIDE_UP(size, SPLIT_BYTES);
    return file;
}

/* The first offset from `from` on at which a line starts, or `limit` if there is none before it. */
static uint64_t find_line_start(const LineFile *file, uint64_t from, uint64_t limit) {
    if (from <= file->start) return file->start;
    Text separator = file->options.separator;
    char bytes[MAX_SEPARATOR_BYTES + PROBE_BYTES];
    for (; from < limit; from += PROBE_BYTES) {
        uint64_t first = from - MAX_SEPARATOR_BYTES;
        size_t length = MIN(limit - first, sizeof bytes);
        byte_source_read(file->source, first, length, bytes);
        for (size_t at = MAX_SEPARATOR_BYTES; at < length; at++)
            if (separator.length ? memcmp(bytes + at - separator.length, separator.bytes, separator.length) == 0
                                 : bytes[at - 1] == '\n' || (bytes[at - 1] == '\r' && bytes[at] != '\n'))
                return first + at;
    }
    return limit;
}

static ALWAYS_INLINE void list_breaks_loop(LineCursor *cursor, const ByteMasks *const masks) {
    Text text = cursor->text;
    uint32_t *out = cursor->breaks, *enough = out + LISTED_BREAKS;
    uint64_t not_ascii = 0;
    size_t at = cursor->searched;
    for (; at < text.length && out < enough; at += BLOCK_BYTES) {
        const char *block = text.bytes + at;
        uint64_t inside = bytes_present(text.length - at);
        uint64_t breaks = (masks->equal(block, '\n') | masks->equal(block, '\r')) & inside;
        not_ascii |= masks->within(block, 0x80, 0xff) & inside;
        out = list_in_steps(out, (uint32_t)at, breaks, 2);
    }
    if (at >= text.length) *out++ = (uint32_t)text.length;
    cursor->searched = at;
    cursor->is_ascii &= not_ascii == 0;
    cursor->break_count = (uint32_t)(out - cursor->breaks);
    cursor->next_break = 0;
}
BYTE_MASKS_KERNEL(void, list_breaks, (LineCursor * cursor), cursor)

/* The first from `start` on, or the text's end. */
static size_t find_break(LineCursor *cursor, size_t start) {
    for (;;) {
        if (cursor->next_break == cursor->break_count) list_breaks(cursor);
        size_t place = cursor->breaks[cursor->next_break++];
        if (place >= start) return place;
    }
}

static LineCursor load(const LineFile *file, Arena *arena, uint64_t first, uint64_t end) {
    if (end - first > STRING_MAX_BYTES)
        error_raise("FAILED_READ_FILE.TOO_LARGE", "The file %s has a record of more than 2 GB.", file->source->path);
    char *bytes = arena_alloc(arena, end - first + 1);
    if (end > first) byte_source_read(file->source, first, end - first, bytes);
    bytes[end - first] = 0;
    Text text = {bytes, end - first};
    return (LineCursor){file,
                        text,
                        first,
                        .is_done = first == end && !file->options.is_whole,
                        .breaks = arena_array(arena, uint32_t, LISTED_BREAKS + 2 * BLOCK_BYTES),
                        .is_ascii = !file->options.is_whole && !file->options.separator.length};
}

LineCursor line_cursor(const LineFile *file, Arena *arena, uint32_t split) {
    uint64_t size = file->source->size,
             end = split + 1 == file->split_count ? size : (split + UINT64_C(1)) * SPLIT_BYTES;
    uint64_t first = find_line_start(file, (uint64_t)split * SPLIT_BYTES, end);
    return load(file, arena, first, first < end && end < size ? find_line_start(file, end, size) : end);
}

bool line_next(LineCursor *cursor, Text *line) {
    if (cursor->is_done) return false;
    Text text = cursor->text, separator = cursor->file->options.separator;
    size_t start = cursor->next, end = text.length;
    if (cursor->file->options.is_whole) {
        cursor->next = end;
    } else if (separator.length) {
        const char *found = memmem(text.bytes + start, text.length - start, separator.bytes, separator.length);
        if (found) end = (size_t)(found - text.bytes);
        cursor->next = end + separator.length;
    } else {
        end = find_break(cursor, start);
        cursor->next = end + 1 + (text.bytes[end] == '\r' && text.bytes[end + 1] == '\n');
    }
    cursor->is_done = cursor->next >= text.length;
    *line = (Text){text.bytes + start, end - start};
    return true;
}

double line_file_estimate_count(const LineFile *file, Arena *scratch) {
    ArenaMark mark = arena_mark(scratch);
    LineCursor cursor = load(file, scratch, file->start, MIN(file->source->size, (uint64_t)SAMPLE_BYTES));
    double count = 0;
    for (Text line; line_next(&cursor, &line);) count++;
    arena_rewind(scratch, mark);
    return count * (double)file->source->size / (double)(cursor.text.length + 1);
}

uint64_t line_file_number(const LineFile *file, Arena *scratch, uint64_t offset) {
    LineFile by_lines = *file;
    by_lines.options.is_whole = false;
    uint64_t number = 0;
    for (uint32_t split = 0; split < file->split_count && (uint64_t)split * SPLIT_BYTES <= offset; split++) {
        ArenaMark mark = arena_mark(scratch);
        LineCursor cursor = line_cursor(&by_lines, scratch, split);
        for (Text line; cursor.file_offset + cursor.next <= offset && line_next(&cursor, &line);) number++;
        arena_rewind(scratch, mark);
    }
    return number;
}
