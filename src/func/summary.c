#include "func/summary.h"

#include <math.h>
#include <stdlib.h>

#include "func/coercion.h"

void summary_types(Arena *arena, const Accumulator *accumulator, TypeList *types) {
    list_push(arena, types, type_of(TYPE_BINARY));
}

static void take_in(State *state, const StateInput *input, bool absorbs) {
    const Summary *summary = (const Summary *)state->accumulator->ops;
    char *states = state_column(state, 0, (uint32_t)summary->bytes);
    const Vector *values = vector_flat(input->scratch, input->columns[0]);
    for (uint32_t row = 0; row < input->count; row++) {
        void *group = states + input->ids[row] * summary->bytes;
        if (absorbs)
            summary->absorb(state->heap, group, state->accumulator->args, text_of(vector_string_at(values, row)));
        else
            summary->add(state->heap, group, state->accumulator->args, values, row);
    }
}

void summary_update(State *state, const StateInput *input) {
    take_in(state, input, !((const Summary *)state->accumulator->ops)->add);
}

void summary_merge(State *state, const StateInput *input) {
    take_in(state, input, true);
}

static String written(Arena *arena, const Summary *summary, void *state, ExprList args) {
    Buffer out = {arena};
    summary->write(&out, state, args);
    return string_view(buffer_text(&out), (uint32_t)out.length);
}

void summary_read(State *state, Arena *arena, const Vector **partials) {
    const Summary *summary = (const Summary *)state->accumulator->ops;
    char *states = state_column(state, 0, (uint32_t)summary->bytes);
    Vector *out = vector_new(arena, type_of(TYPE_BINARY), state->group_count);
    for (uint32_t i = 0; i < state->group_count; i++)
        ((String *)out->values)[i] = written(arena, summary, states + i * summary->bytes, state->accumulator->args);
    partials[0] = out;
}

static const Summary *summary_of(const Expr *call) {
    return &((const SummaryAggregate *)call->function->aggregate)->summary;
}

void summary_request(const AggregateRequest *request) {
    aggregate_request(request, &summary_of(request->call)->accumulator, request->call->args, 1);
}

const Vector *summary_finish(const AggregateFinish *finish) {
    const Summary *summary = summary_of(finish->call);
    const Vector *partial = finish->partials[0];
    String empty = written(finish->arena, summary, arena_calloc(finish->arena, summary->bytes), finish->call->args);
    Vector *out = vector_new(finish->arena, type_of(TYPE_BINARY), finish->count);
    for (uint32_t i = 0; i < finish->count; i++)
        ((String *)out->values)[i] = vector_is_null(partial, i) ? empty : *vector_string_at(partial, i);
    return out;
}

const Expr *summary_resolve(Query *query, const Function *function, ExprList args) {
    const Expr *call = func_apply_signature(query, function, args);
    ExprList folded = EXPRS(query->arena, call->args.items[0]);
    for (uint32_t i = 1; i < call->args.count; i++) {
        const Expr *option = func_constant_argument(query, function, call->args, i, call->args.items[i]->type);
        if (vector_is_null(option->value, 0))
            error_raise("DATATYPE_MISMATCH.UNEXPECTED_NULL", "Argument %u of `%s` must not be NULL.", i + 1,
                        function->name);
        list_push(query->arena, &folded, option);
    }
    return aggregate_node(query, function, call->type, folded);
}

const Expr *summary_resolve_hashed(Query *query, const Function *function, ExprList args) {
    const Expr *call = summary_resolve(query, function, args);
    const Type *given = args.items[0]->type;
    if (given->id != TYPE_NULL && given->id != call->args.items[0]->type->id)
        error_raise("DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE", "`%s` does not take values of the type \"%s\".",
                    function->name, type_sql(query->arena, given));
    return call;
}

void summary_check_range(const char *class_name, const char *what, int64_t value, int64_t least, int64_t most) {
    if (value < least || value > most)
        error_raise(class_name, "%s must be from %lld to %lld, not %lld.", what, (long long)least, (long long)most,
                    (long long)value);
}

void sketch_require(const SketchReader *reader, bool condition) {
    if (!condition) error_raise(reader->class_name, "The bytes are not %s.", reader->kind);
}

Text sketch_take(SketchReader *reader, size_t bytes) {
    sketch_require(reader, bytes <= reader->rest.length);
    Text taken = text_until(reader->rest, bytes);
    reader->rest = text_from(reader->rest, bytes);
    return taken;
}

uint64_t sketch_read_number(SketchReader *reader, size_t bytes) {
    uint64_t value = 0;
    memcpy(&value, sketch_take(reader, bytes).bytes, bytes);
    return value;
}

static int compare_longs(const void *first, const void *second) {
    int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    return (a > b) - (a < b);
}

void longs_sort(int64_t *items, uint32_t count) {
    if (count > 1) qsort(items, count, sizeof *items, compare_longs);
}

void longs_make_set(LongList *list) {
    longs_sort(list->items, list->count);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < list->count; i++)
        if (kept == 0 || list->items[i] != list->items[kept - 1]) list->items[kept++] = list->items[i];
    list->count = kept;
}

static uint64_t rotated(uint64_t value, int bits) {
    return value << bits | value >> (64 - bits);
}

static uint64_t avalanche(uint64_t hash) {
    hash = (hash ^ hash >> 33) * 0xff51afd7ed558ccdULL;
    hash = (hash ^ hash >> 33) * 0xc4ceb9fe1a85ec53ULL;
    return hash ^ hash >> 33;
}

/* MurmurHash3, x64 and 128 bits, with the seed of DataSketches. */
static void murmur3_128(Text text, uint64_t hash[2]) {
    const uint64_t c1 = 0x87c37b91114253d5ULL, c2 = 0x4cf5ad432745937fULL;
    uint64_t a = 9001, b = a;
    for (size_t i = 0; i < text.length; i += 16) {
        uint64_t words[2] = {0};
        bool is_whole = text.length - i >= sizeof words;
        memcpy(words, text.bytes + i, MIN(sizeof words, text.length - i));
        a ^= rotated(words[0] * c1, 31) * c2;
        if (is_whole) a = (rotated(a, 27) + b) * 5 + 0x52dce729;
        b ^= rotated(words[1] * c2, 33) * c1;
        if (is_whole) b = (rotated(b, 31) + a) * 5 + 0x38495ab5;
    }
    a ^= text.length;
    b ^= text.length;
    a += b;
    b = avalanche(a + b);
    hash[0] = avalanche(a) + b;
    hash[1] = hash[0] + b;
}

bool sketch_hash(const Vector *values, uint32_t row, uint64_t hash[2]) {
    int64_t integer;
    double real;
    Text text;
    if (type_is_integral(values->type)) {
        integer = vector_int_at(values, row);
        text = (Text){(const char *)&integer, sizeof integer};
    } else if (type_is_floating(values->type)) {
        real = isnan(vector_double_at(values, row)) ? NAN : vector_double_at(values, row) + 0.0;
        text = (Text){(const char *)&real, sizeof real};
    } else {
        text = text_of(vector_string_at(values, row));
    }
    murmur3_128(text, hash);
    return text.length > 0;
}
