/* sequence: evenly spaced integers, dates or timestamps. Element i is start + i * step, so months keep their day. */
#include "func/collection.h"
#include "types/calendar.h"

typedef LIST(int64_t) LongList;

static void check_direction(int64_t start, int64_t stop, int128_t step) {
    if (start != stop && (step == 0 || (step > 0) != (start < stop)))
        error_raise("_LEGACY_ERROR_TEMP_3243",
                    "Illegal sequence boundaries: the step does not lead from the start to the stop.");
}

static int64_t integer_step(const Call *call, uint32_t row, int64_t start, int64_t stop) {
    return call->arg_count > 2 ? vector_int_at(call->args[2], row) : start <= stop ? 1 : -1;
}

/* Counts first, because one row often makes millions of elements. */
static const Vector *integer_elements(const Call *call, ListRef *lists) {
    uint32_t total = 0;
    for (uint32_t row = 0; row < call->count; row++) {
        if (call_skips(call, row)) continue;
        int64_t start = vector_int_at(call->args[0], row), stop = vector_int_at(call->args[1], row),
                step = integer_step(call, row, start, stop);
        check_direction(start, stop, step);
        int128_t length = start == stop ? 1 : ((int128_t)stop - start) / step + 1;
        lists[row] = (ListRef){total, (uint32_t)length};
        total = elements_checked_count((uint64_t)MIN(total + length, UINT64_MAX));
    }
    Vector *elements = vector_new(call->arena, call->args[0]->type, total);
    for (uint32_t row = 0; row < call->count; row++) {
        int64_t start = vector_int_at(call->args[0], row);
        uint64_t step = (uint64_t)integer_step(call, row, start, vector_int_at(call->args[1], row));
        for (uint32_t i = 0; i < lists[row].length; i++)
            store_int(elements->values, lists[row].offset + i, elements->width, (int64_t)((uint64_t)start + i * step));
    }
    return elements;
}

static CalendarInterval step_at(const Call *call, uint32_t row, int direction) {
    if (call->arg_count < 3) return (CalendarInterval){.days = direction};
    const Vector *steps = call->args[2];
    if (steps->type->id == TYPE_INTERVAL) return ((const CalendarInterval *)steps->values)[row];
    int64_t amount = vector_int_at(steps, row);
    if (steps->type->id == TYPE_YEAR_MONTH) return (CalendarInterval){.months = (int32_t)amount};
    return (CalendarInterval){0, (int32_t)(amount / MICROS_PER_DAY), amount % MICROS_PER_DAY};
}

static void add_times(const Call *call, LongList *out, int64_t start, int64_t stop, CalendarInterval step) {
    enum { SHORTEST_MONTH_DAYS = 28 };
    TypeId id = call->args[0]->type->id;
    const TimeZone *zone = id == TYPE_TIMESTAMP ? call->query->settings->time_zone : NULL;
    if (id == TYPE_DATE && !step.months && !step.days && start != stop)
        error_raise("_LEGACY_ERROR_TEMP_3242", "The step of a sequence of dates must be a day or more.");
    if (id == TYPE_DATE &&
        (__builtin_mul_overflow(start, MICROS_PER_DAY, &start) || __builtin_mul_overflow(stop, MICROS_PER_DAY, &stop)))
        error_raise("DATETIME_OVERFLOW", "The dates of `sequence` are outside the range of TIMESTAMP.");
    int128_t rough = ((int128_t)step.months * SHORTEST_MONTH_DAYS + step.days) * MICROS_PER_DAY + step.micros;
    check_direction(start, stop, rough);
    if (rough) elements_checked_count((uint64_t)MIN(out->count + ((int128_t)stop - start) / rough, UINT32_MAX));
    for (int64_t i = 0; i == 0 || start != stop; i++) {
        int64_t value = start, micros = 0;
        int32_t months = 0;
        if (__builtin_mul_overflow(step.months, i, &months) || __builtin_mul_overflow(step.micros, i, &micros) ||
            !timestamp_add(zone, months, step.days * i, micros, &value) || (rough > 0 ? value > stop : value < stop))
            return;
        elements_checked_count(out->count + 1ULL);
        list_push(call->arena, out, id == TYPE_DATE ? micros_to_days(value) : value);
    }
}

static const Vector *time_elements(const Call *call, ListRef *lists) {
    Arena *arena = call->arena;
    const Type *type = call->args[0]->type;
    LongList values = {arena_array(arena, int64_t, call->count), 0, call->count};
    for (uint32_t row = 0; row < call->count; row++) {
        if (call_skips(call, row)) continue;
        int64_t start = vector_int_at(call->args[0], row), stop = vector_int_at(call->args[1], row);
        uint32_t first = values.count;
        add_times(call, &values, start, stop, step_at(call, row, start <= stop ? 1 : -1));
        lists[row] = (ListRef){first, values.count - first};
    }
    const Vector *longs = vector_wrap(arena, type_of(TYPE_LONG), values.count, values.items, NULL);
    return vector_wrap(arena, type, values.count, ints_resized(arena, longs, type_width(type)), NULL);
}

static const Vector *sequence_kernel(const Call *call) {
    ListRef *lists = arena_zeros(call->arena, ListRef, call->count);
    const Vector *elements = (type_is_integral(call->args[0]->type) ? integer_elements : time_elements)(call, lists);
    return lists_new(call->arena, call->expr->type, call->count, lists, elements, NULL);
}

static const Expr *resolve_sequence(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 3);
    TypeId step = args.count > 2 ? args.items[2]->type->id : TYPE_NULL;
    bool by_interval = step >= TYPE_YEAR_MONTH && step <= TYPE_INTERVAL;
    ExprList same = expr_list(query->arena, args.items, args.count - by_interval);
    const Type *type = type_of(TYPE_NULL);
    list_each (arg, same) type = type ? func_common_type(query, type, (*arg)->type) : NULL;
    bool of_times = type && type->id >= TYPE_DATE && type->id <= TYPE_TIMESTAMP_NTZ && same.count == 2;
    if (!of_times && !(type && type_is_integral(type) && !by_interval))
        error_raise("DATATYPE_MISMATCH.SEQUENCE_WRONG_INPUT_TYPES",
                    "Cannot resolve %s due to data type mismatch: `sequence` takes integers, or dates or timestamps "
                    "with an interval.",
                    func_call_text(query, function->name, args));
    same = func_coerce_all(query, same, type);
    if (by_interval) list_push(query->arena, &same, args.items[2]);
    return func_node(query, function, type_array(query->arena, type, false), same);
}

static const Function functions[] = {
    {"sequence", NULL, "(start T, stop T, step ANY?) -> ARRAY<T>", FUNC_NULL_PROPAGATES, .resolve = resolve_sequence,
     .kernel = sequence_kernel,
     .doc = "Integers, dates or timestamps from start to stop, both included. By default the step is 1 or a day, "
            "toward stop.",
     .examples = {{"sequence(5, 1, -2)", "[5, 3, 1]"},
                  {"sequence(DATE '2024-01-31', DATE '2024-03-31', INTERVAL 1 MONTH)",
                   "[2024-01-31, 2024-02-29, 2024-03-31]"}}},
};

FUNCTION_FAMILY(sequence, "Arrays", functions);
