/* What the families of date and time functions share. */
#pragma once

#include "func/row_kernel.h"
#include "types/time_text.h"

/* The zone in which values of a type are read: the session's for TIMESTAMP, and NULL for the rest. */
static inline const TimeZone *call_zone(const Call *call, const Type *type) {
    return type->id == TYPE_TIMESTAMP ? call->query->settings->time_zone : NULL;
}

/* A timestamp argument on the wall clock. */
static inline int64_t arg_local(const Call *call, uint32_t arg, uint32_t row) {
    return time_zone_to_local(call_zone(call, call->args[arg]->type), arg_long(call, arg, row));
}

/* Passes true on. Otherwise the result is out of range, which only the try_ functions forgive. */
static inline bool check_time_range(const Call *call, bool fits) {
    if (fits || call->expr->mode == MODE_TRY) return fits;
    const Type *type = call->expr->type;
    bool is_interval = type->id >= TYPE_YEAR_MONTH && type->id <= TYPE_INTERVAL;
    error_raise(is_interval ? "INTERVAL_ARITHMETIC_OVERFLOW.WITHOUT_SUGGESTION" : "DATETIME_OVERFLOW",
                "The result of `%s` is outside the range of %s.", call->expr->function->name,
                type_sql(call->arena, type));
}

/* Stores a result of a type that is kept as a 32-bit or 64-bit integer, if it is in range. */
static inline bool store_time(const Call *call, int128_t value, void *out) {
    TypeId id = call->expr->type->id;
    uint32_t width = id == TYPE_DATE || id == TYPE_YEAR_MONTH || id == TYPE_INT ? 4 : 8;
    store_int(out, 0, width, (int64_t)value);
    return check_time_range(call, load_int(out, 0, width) == value);
}
