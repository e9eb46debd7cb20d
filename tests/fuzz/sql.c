/* SQL: one choice of settings, then a script, which is parsed, analyzed, optimized and run. */
#include <ctype.h>

#include "func/func.h"
#include "fuzz.h"

static const Option modes[] = {
    {"spark.sql.ansi.enabled", "true"},
    {"spark.sql.ansi.enabled", "false"},
    {"spark.sql.session.timeZone", "America/Los_Angeles"},
    {"miter.join.strategy", "merge"},
    {"miter.join.strategy", "shuffle_hash"},
    {"miter.join.strategy", "nested_loop"},
    {"miter.batchRows", "3"},
    {"miter.test.serialize", "true"},
    {"miter.test.spill", "true"},
    {"miter.optimizer.rules.enabled", "false"},
};

void fuzz_sql(FuzzInput *input) {
    Session *session = fuzz_session(input->arena);
    const Option *mode = &modes[fuzz_choice(input) % ARRAY_COUNT(modes)];
    session_set(session, mode->key, mode->value);
    fuzz_run_script(session,
                    (SqlText){arena_strndup(input->arena, (const char *)input->bytes, input->length), input->length});
}

/* Changed bytes seldom get past the parser, so the mutator works on terms: a word, a number or a string, with the
 * brackets that follow it. */

static const char *const edge_values[] = {
    "NULL",
    "0",
    "-1",
    "1",
    "64",
    "2147483647",
    "-2147483648",
    "9223372036854775807",
    "-9223372036854775808",
    "127Y",
    "-32768S",
    "1e308",
    "-0.0D",
    "4.9e-324",
    "3e38F",
    "double('NaN')",
    "double('-inf')",
    "0.5",
    "99999999999999999999999999999999999999",
    "-0.99999999999999999999999999999999999999",
    "999999999999999999BD",
    "''",
    "'%'",
    "'\\\\'",
    "'é漢😀'",
    "'longer than twelve bytes'",
    "X''",
    "X'FF00C3'",
    "string(X'E282')",
    "true",
    "DATE'0001-01-01'",
    "date_from_unix_date(2147483647)",
    "date_from_unix_date(-2147483648)",
    "timestamp_micros(9223372036854775807)",
    "timestamp_micros(-9223372036854775808)",
    "TIMESTAMP_NTZ'9999-12-31 23:59:59.999999'",
    "INTERVAL '-178956970-8' YEAR TO MONTH",
    "INTERVAL '106751991' DAY",
    "INTERVAL '0' SECOND",
    "make_interval(0, 2147483647, 0, -2147483648)",
    "array()",
    "array(NULL)",
    "array(1, NULL, 1)",
    "array(array(), NULL)",
    "array('a', '')",
    "map()",
    "map(1, NULL)",
    "struct()",
    "struct(1, 'a')",
    "*",
    "rand(1)",
    "count(*)",
    "(SELECT 1)",
    "(SELECT max(id) FROM range(0))",
    "range(5000)",
    "row_number() OVER (ORDER BY 1)",
    "explode(array(1, 2))",
    "x -> x",
};

static const char *const type_names[] = {
    "TINYINT",       "INT",    "BIGINT",  "FLOAT", "DOUBLE",    "DECIMAL(38, 38)", "DECIMAL(38, 0)", "DECIMAL(18, 9)",
    "STRING",        "BINARY", "BOOLEAN", "DATE",  "TIMESTAMP", "TIMESTAMP_NTZ",   "INTERVAL DAY",   "INTERVAL MONTH",
    "ARRAY<STRING>",
};

static const char *const operators[] = {"+",   "-", "*", "/", "%",   "div", "||",
                                        "<=>", "<", "=", "&", "AND", "OR",  "LIKE"};

#define PICK(mutation, texts) (texts)[mutation_below(mutation, ARRAY_COUNT(texts))]

typedef struct Term {
    const char *start, *word_end, *end;
} Term;

static bool is_in_word(char byte) {
    return isalnum((unsigned char)byte) || byte == '_';
}

static const char *skip_word(const char *at, const char *end) {
    if (at < end && *at == '\'') {
        const char *closing = memchr(at + 1, '\'', (size_t)(end - at - 1));
        return closing ? closing + 1 : end;
    }
    while (at < end && is_in_word(*at)) at++;
    return at;
}

static const char *skip_brackets(const char *at, const char *end) {
    if (at == end || *at != '(') return at;
    int depth = 0;
    do depth += (*at == '(') - (*at == ')');
    while (++at < end && depth > 0);
    return at;
}

/* Each term of the text is as likely as any other, but for the words in capitals, which are mostly keywords. */
static Term pick_term(Mutation *mutation, const uint8_t *bytes, size_t length) {
    const char *end = (const char *)bytes + length, *at = (const char *)bytes + (length > 0);
    Term picked = {end, end, end};
    for (size_t total = 0; at < end;) {
        const char *word_end = skip_word(at, end);
        size_t weight = word_end == at && *at != '(' ? 0 : isupper((unsigned char)*at) ? 1 : 6;
        if (weight && mutation_below(mutation, total += weight) < weight) picked = (Term){at, word_end};
        at = MAX(word_end, at + 1);
    }
    picked.end = skip_brackets(picked.word_end, end);
    return picked;
}

static const char *pick_function(Mutation *mutation) {
    static uint32_t count;
    while (func_at(count)) count++;
    return func_at((uint32_t)mutation_below(mutation, count))->name;
}

static const char *term_text(Arena *arena, const char *start, const char *end) {
    return arena_strndup(arena, start, (size_t)(end - start));
}

static void put_replacement(Mutation *mutation, Term term) {
    Buffer *out = &mutation->out;
    Term other = pick_term(mutation, mutation->donor, mutation->donor_length);
    const char *old = term_text(out->arena, term.start, term.end),
               *given = term_text(out->arena, other.start, other.end);
    const char *brackets = term_text(out->arena, term.word_end, term.end), *edge = PICK(mutation, edge_values);
    switch (mutation->donor == mutation->bytes ? mutation_below(mutation, 12) : 0) {
    case 0: buffer_puts(out, given); break;
    case 1: buffer_printf(out, "%s, %s", old, mutation_below(mutation, 2) ? given : edge); break;
    case 2: buffer_printf(out, "try_cast(%s AS %s)", old, PICK(mutation, type_names)); break;
    case 3: buffer_printf(out, "(%s %s %s)", old, PICK(mutation, operators), edge); break;
    case 4: buffer_printf(out, "%s(%s)", pick_function(mutation), old); break;
    case 5: buffer_printf(out, "%s%s", *brackets ? pick_function(mutation) : "", brackets); break;
    case 6: buffer_printf(out, "(SELECT %s)", old); break;
    default: buffer_puts(out, edge);
    }
}

void mutate_sql(Mutation *mutation) {
    const char *text = (const char *)mutation->bytes;
    Term term = pick_term(mutation, mutation->bytes, mutation->length);
    buffer_append(&mutation->out, text, (size_t)(term.start - text));
    put_replacement(mutation, term);
    buffer_append(&mutation->out, term.end, (size_t)(text + mutation->length - term.end));
    if (mutation->out.length && mutation_below(mutation, 16) == 0)
        mutation->out.data[0] = (char)mutation_below(mutation, ARRAY_COUNT(modes));
}
