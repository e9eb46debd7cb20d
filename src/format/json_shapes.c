/* Outlining takes 64 bytes at a time, as bit masks. Without vectors that costs more than scanning, so it is left out.
 *     {"id":-12.5,"tag":"abc"}  =>  outline {"id":-1.1,"tag":""}, and marks at both ends of 12, 5 and abc. */
#include "format/json_shapes.h"

#include "format/byte_masks.h"
#include "types/cursor.h"

enum {
    MAX_LINE_BYTES = 8192,
    SLOT_COUNT = 1024,
    FREE_MISSES = 64,
    LINES_PER_MISS = 8, /* More misses than this cost more than the hits save. */
    MAX_MISSES = 4096,
};

/* A token whose text lies between two marks. */
typedef struct Blank {
    uint16_t token, first_mark, last_mark;
    int16_t skipped; /* From the first mark to the text: past a quote, or back to a minus sign. */
} Blank;

struct JsonShape {
    Text outline;
    JsonTokens tokens;
    LIST(Blank) blanks;
    bool flag;
};

struct JsonShapes {
    Arena *arena;
    const FieldList *wanted;
    uint64_t line_count, miss_count;
    JsonShape *slots[SLOT_COUNT];   /* By the outline's hash. */
    JsonShape *guesses[SLOT_COUNT]; /* By its length, which mostly saves hashing it. */
    bool expects_flag;              /* The next line likely has a flagged shape, and so needs no marks. */

    /* Of the latest line. */
    bool has_long_runs, has_escapes;
    uint32_t outline_length, mark_count;
    char outline[MAX_LINE_BYTES + BLOCK_BYTES];
    uint32_t marks[MAX_LINE_BYTES + BLOCK_BYTES];
};

#if defined(__x86_64__)
/* Clang heeds only one target attribute of a function. */
#define TARGET_AVX2_CLMUL __attribute__((target("avx2,bmi,bmi2,lzcnt,popcnt,pclmul")))
#define TARGET_AVX512_CLMUL                                                                                            \
    __attribute__((target("bmi,bmi2,lzcnt,popcnt,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,pclmul")))

/* Bit masks of one block's bytes. */
typedef struct Classes {
    uint64_t quoted, value, digits, colons, spaces, dots, zeros, escapes, brackets, list;
} Classes;

/* A run of 19 digits covers a whole byte of some block's mask. */
static ALWAYS_INLINE uint64_t full_bytes(uint64_t digits) {
    return (~digits - UINT64_C(0x0101010101010101)) & digits & UINT64_C(0x8080808080808080);
}

static bool has_long_number(const JsonShapes *shapes, Text line) {
    enum { SAFE_DIGITS = 18 };
    for (const uint32_t *mark = shapes->marks; mark + 1 < shapes->marks + shapes->mark_count; mark += 2)
        if (mark[1] - mark[0] > SAFE_DIGITS && line.bytes[mark[0]] != '"') return true;
    return false;
}

static NOINLINE bool escapes_are_standard(const char *block, uint64_t escapes) {
    for (; escapes; escapes &= escapes - 1) {
        const char *letter = block + __builtin_ctzll(escapes) + 1;
        if (!*letter || !strchr("\"\\/bfnrtu", *letter)) return false;
        for (int i = 1; *letter == 'u' && i <= 4; i++)
            if (hex_digit(letter[i]) < 0) return false;
    }
    return true;
}

/* The runs of bits that begin at a start, or go on from the last block. Adding a bit at a run's start clears it. */
static ALWAYS_INLINE uint64_t runs_from(uint64_t bits, uint64_t starts, uint64_t earlier_runs) {
    return bits & ~(bits + (starts | (earlier_runs >> 63 & bits)));
}

/* False if the line has what an outline would hide or change: a control character, a leading zero, a long number, or an
 * escape that is wrong or is not in a string that it leaves out. */
static ALWAYS_INLINE TARGET_AVX2_CLMUL bool outline_loop(JsonShapes *shapes, Text line, bool with_marks,
                                                         const ByteMasks *const masks) {
    Classes last = {0};
    shapes->has_escapes = false;
    uint64_t odd = 0, long_digits = 0;
    char *out = shapes->outline;
    uint32_t *marks = shapes->marks;
    for (uint32_t offset = 0; offset < line.length; offset += BLOCK_BYTES) {
        const char *block = line.bytes + offset;
        uint64_t present = bytes_present(line.length - offset);
        __builtin_prefetch(block + 16 * BLOCK_BYTES);
        Classes now = {
            .colons = masks->equal(block, ':'), .spaces = masks->equal(block, ' '), .dots = masks->equal(block, '.')};
        uint64_t backslashes = masks->equal(block, '\\') & present & ~(last.escapes >> 63);
        if (UNLIKELY(backslashes)) {
            now.escapes = escape_starts(backslashes);
            odd |= !escapes_are_standard(block, now.escapes);
            shapes->has_escapes = true;
        }
        uint64_t quotes = masks->equal(block, '"') & ~behind(now.escapes, last.escapes, 1);
        /* Multiplying by all ones without carries gives each bit the parity of the quotes up to it. */
        now.quoted = (uint64_t)_mm_clmulepi64_si128(_mm_cvtsi64_si128((long long)quotes), _mm_set1_epi8(-1), 0)[0] ^
                     -(last.quoted >> 63);
        uint64_t after_colon = behind(now.colons, last.colons, 1) |
                               (behind(now.colons, last.colons, 2) & behind(now.spaces, last.spaces, 1));
        /* A string is a value after a colon, or in the strings and commas that follow a bracket. */
        uint64_t listable = now.quoted | quotes | now.spaces | masks->equal(block, ',');
        now.brackets = masks->equal(block, '[') & ~now.quoted;
        now.list = runs_from(listable, behind(now.brackets, last.brackets, 1) & listable, last.list);
        uint64_t opens = quotes & now.quoted & (after_colon | now.list);
        now.value = runs_from(now.quoted, opens, last.value);
        now.digits = masks->within(block, '0', '9') & ~now.quoted & present;
        uint64_t after_digit = behind(now.digits, last.digits, 1);
        now.zeros = masks->equal(block, '0') & now.digits & ~after_digit & ~behind(now.dots, last.dots, 1);
        odd |= (now.escapes & ~now.value) | (masks->within(block, 0, ' ' - 1) & present) |
               (now.digits & behind(now.zeros, last.zeros, 1));
        long_digits |= full_bytes(now.digits);
        out =
            masks->squeeze(out, block, present & ~(now.value & ~opens) & ~(now.digits & after_digit), now.digits, '1');
        uint64_t edges = (now.digits ^ after_digit) | (now.value ^ behind(now.value, last.value, 1));
        if (with_marks) marks = masks->list(marks, offset, edges & present);
        last = now;
    }
    shapes->has_long_runs = long_digits != 0;
    shapes->outline_length = (uint32_t)(out - shapes->outline);
    shapes->mark_count = (uint32_t)(marks - shapes->marks);
    return !odd && !(long_digits && (!with_marks || has_long_number(shapes, line)));
}

static TARGET_AVX512_CLMUL bool outline_avx512(JsonShapes *shapes, Text line, bool with_marks) {
    return outline_loop(shapes, line, with_marks, &byte_masks_avx512);
}

static TARGET_AVX2_CLMUL bool outline_avx2(JsonShapes *shapes, Text line, bool with_marks) {
    return outline_loop(shapes, line, with_marks, &byte_masks_avx2);
}
#endif

static bool outline(JsonShapes *shapes, Text line, bool with_marks) {
    if (line.length == 0 || line.length > MAX_LINE_BYTES) return false;
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512) return outline_avx512(shapes, line, with_marks);
    if (cpu_level == CPU_AVX2) return outline_avx2(shapes, line, with_marks);
#endif
    return false;
}

JsonShapes *json_shapes_create(Arena *arena, const FieldList *wanted) {
    JsonShapes *shapes = arena_new(arena, JsonShapes);
    shapes->arena = arena;
    shapes->wanted = wanted;
    return shapes;
}

static bool is_wanted(const JsonShapes *shapes, const JsonToken *name) {
    if (!shapes->wanted) return true;
    list_each (field, *shapes->wanted)
        if (json_name_resembles(name, field->name)) return true;
    return false;
}

/* Adds a token, with a blank if marks lie at its ends. *mark is the first that no earlier token has passed. */
static void add_token(const JsonShapes *shapes, JsonShape *shape, const JsonToken *token, const char *line,
                      uint32_t *mark) {
    size_t start = (size_t)(token->bytes - line), end = start + token->length;
    list_push(shapes->arena, &shape->tokens, *token);
    if (token->kind < JSON_INTEGER || token->kind > JSON_STRING) return;
    while (*mark < shapes->mark_count && shapes->marks[*mark] + (size_t)(token->kind == JSON_STRING) < start) ++*mark;
    uint32_t first = *mark;
    while (*mark < shapes->mark_count && shapes->marks[*mark] <= end) ++*mark;
    if (*mark == first) return;
    list_push(shapes->arena, &shape->blanks,
              (Blank){(uint16_t)(shape->tokens.count - 1), (uint16_t)first, (uint16_t)(*mark - 1),
                      (int16_t)(start - shapes->marks[first])});
}

static JsonShape *learn_shape(JsonShapes *shapes, Text line) {
    Arena *arena = shapes->arena;
    char *copy = arena_copy(arena, line.bytes, line.length + 1);
    /* Without escapes, every token lies in the line. */
    for (char *at = copy; (at = memchr(at, '\\', (size_t)(copy + line.length - at)));) at[0] = at[1] = '_';
    Text rest = {copy, line.length};
    JsonTokens all = {0};
    if (!json_scan(arena, &rest, 0, &all) || rest.length || all.items[0].kind != JSON_OBJECT) return NULL;
    JsonShape *shape = arena_new(arena, JsonShape);
    shape->outline = (Text){arena_copy(arena, shapes->outline, shapes->outline_length), shapes->outline_length};
    list_push(arena, &shape->tokens, all.items[0]);
    uint32_t mark = 0;
    for (const JsonToken *member = all.items + 1; member < all.items + all.count; member = json_after(member + 1)) {
        if (!is_wanted(shapes, member)) continue;
        for (const JsonToken *token = member; token < json_after(member + 1); token++)
            add_token(shapes, shape, token, copy, &mark);
    }
    shape->tokens.items[0].length = shape->tokens.count - 1;
    return shape;
}

static JsonShape *guess_shape(const JsonShapes *shapes) {
    JsonShape *guess = shapes->guesses[shapes->outline_length % SLOT_COUNT];
    return guess && text_equal(guess->outline, (Text){shapes->outline, shapes->outline_length}) ? guess : NULL;
}

JsonShape *json_shapes_find(JsonShapes *shapes, Text line) {
    shapes->line_count++;
    bool pays = shapes->miss_count <= MIN(FREE_MISSES + shapes->line_count / LINES_PER_MISS, (uint64_t)MAX_MISSES);
    if (!pays) return NULL;
    if (shapes->expects_flag && outline(shapes, line, false)) {
        JsonShape *shape = guess_shape(shapes);
        if (shape && shape->flag) return shape;
    }
    shapes->expects_flag = false;
    if (!outline(shapes, line, true)) {
        shapes->miss_count++;
        return NULL;
    }
    Text found = {shapes->outline, shapes->outline_length};
    JsonShape *guess = guess_shape(shapes);
    shapes->expects_flag = guess && guess->flag && !shapes->has_long_runs;
    if (guess) return guess;
    JsonShape **slot = &shapes->slots[hash_bytes(found.bytes, found.length) % SLOT_COUNT];
    if (!*slot || !text_equal((*slot)->outline, found)) {
        shapes->miss_count++;
        *slot = learn_shape(shapes, line);
    }
    return shapes->guesses[found.length % SLOT_COUNT] = *slot;
}

void json_shapes_tokens(const JsonShapes *shapes, const JsonShape *shape, Text line, Arena *arena, JsonTokens *tokens) {
    while (tokens->count + shape->tokens.count > tokens->capacity)
        tokens->items = list_grow(arena, tokens->items, tokens->capacity, &tokens->capacity, sizeof(JsonToken));
    JsonToken *out = memcpy(tokens->items + tokens->count, shape->tokens.items, shape->tokens.count * sizeof *out);
    tokens->count += shape->tokens.count;
    out->bytes = line.bytes;
    list_each (blank, shape->blanks) {
        uint32_t start = shapes->marks[blank->first_mark] + (uint32_t)blank->skipped;
        out[blank->token].bytes = line.bytes + start;
        out[blank->token].length = shapes->marks[blank->last_mark] - start;
        if (UNLIKELY(shapes->has_escapes)) json_unescape(arena, &out[blank->token]);
    }
}

bool *json_shape_flag(JsonShape *shape) {
    return &shape->flag;
}
