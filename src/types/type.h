/* Spark's data types, and how their values are stored. Types are immutable and compared with type_equal. */
#pragma once

#include "base/list.h"

typedef enum TypeId {
    TYPE_NULL,    /* Stored as int8_t; every row is NULL. */
    TYPE_BOOLEAN, /* int8_t, 0 or 1 */
    TYPE_BYTE,
    TYPE_SHORT,
    TYPE_INT,
    TYPE_LONG,
    TYPE_FLOAT,
    TYPE_DOUBLE,
    TYPE_DECIMAL, /* The unscaled value: int64_t up to DECIMAL_LONG_PRECISION digits, else int128_t. */
    TYPE_STRING,
    TYPE_BINARY,
    TYPE_DATE,          /* int32_t days since 1970, proleptic Gregorian */
    TYPE_TIMESTAMP,     /* int64_t microseconds since 1970 UTC */
    TYPE_TIMESTAMP_NTZ, /* int64_t microseconds since 1970 on the wall clock */
    TYPE_YEAR_MONTH,    /* int32_t months */
    TYPE_DAY_TIME,      /* int64_t microseconds */
    TYPE_INTERVAL,      /* CalendarInterval */
    TYPE_ARRAY,
    TYPE_MAP,
    TYPE_STRUCT,
} TypeId;

typedef enum Storage {
    STORAGE_INT,    /* A signed integer of type_width bytes: 1, 2, 4 or 8. */
    STORAGE_INT128, /* Wide decimals and CalendarInterval. */
    STORAGE_FLOAT,
    STORAGE_DOUBLE,
    STORAGE_STRING, /* String */
    STORAGE_LIST,   /* ListRef: arrays and maps */
    STORAGE_STRUCT, /* No values, only children. */
} Storage;

typedef enum IntervalUnit { UNIT_YEAR, UNIT_MONTH, UNIT_DAY, UNIT_HOUR, UNIT_MINUTE, UNIT_SECOND } IntervalUnit;

typedef struct CalendarInterval {
    int32_t months, days;
    int64_t micros;
} CalendarInterval;

enum { DECIMAL_LONG_PRECISION = 18, DECIMAL_MAX_PRECISION = 38 };

typedef struct Field {
    const char *name;
    const struct Type *type;
    bool nullable;
    const char *metadata; /* A JSON object that DataFrames carry along, or NULL. No part of the type's identity. */
} Field;
typedef LIST(Field) FieldList;

typedef struct Type {
    TypeId id;
    uint8_t precision, scale;           /* Decimals. */
    IntervalUnit first_unit, last_unit; /* TYPE_YEAR_MONTH and TYPE_DAY_TIME. */
    FieldList fields;                   /* Array: the element. Map: the key, then the value. Struct: its fields. */
} Type;
typedef LIST(const Type *) TypeList;

/* A type without parameters. Intervals span all their units, and a decimal is (10, 0). */
const Type *type_of(TypeId id);
const Type *type_decimal(Arena *arena, uint32_t precision, uint32_t scale);
const Type *type_interval(Arena *arena, IntervalUnit first_unit, IntervalUnit last_unit);
const Type *type_array(Arena *arena, const Type *element, bool contains_null);
const Type *type_map(Arena *arena, const Type *key, const Type *value, bool value_contains_null);
const Type *type_struct(Arena *arena, FieldList fields);
/* A deep copy. */
const Type *type_copy(Arena *arena, const Type *type);

/* Ignores whether nested fields are nullable, and the letter case of their names. */
bool type_equal(const Type *a, const Type *b);
Storage type_storage(const Type *type);
/* Bytes per value in a flat vector: 0 for a struct. */
uint32_t type_width(const Type *type);

/* As in a schema: bigint, decimal(10,2), array<int>. */
const char *type_name(Arena *arena, const Type *type);
/* As in error messages and CAST: BIGINT, DECIMAL(10,2), ARRAY<INT>. */
const char *type_sql(Arena *arena, const Type *type);
/* As DataType.json() gives it: "long", {"type":"array","elementType":"integer","containsNull":true}. */
const char *type_json(Arena *arena, const Type *type);

/* Whether it is of this kind, or has a part that is. */
bool type_contains(const Type *type, TypeId id);

static inline bool type_is_integral(const Type *type) {
    return type->id >= TYPE_BYTE && type->id <= TYPE_LONG;
}
static inline bool type_is_floating(const Type *type) {
    return type->id == TYPE_FLOAT || type->id == TYPE_DOUBLE;
}
static inline bool type_is_numeric(const Type *type) {
    return type->id >= TYPE_BYTE && type->id <= TYPE_DECIMAL;
}
static inline bool type_is_exact_number(const Type *type) {
    return type_is_integral(type) || type->id == TYPE_DECIMAL;
}
static inline bool type_is_ansi_interval(const Type *type) {
    return type->id == TYPE_YEAR_MONTH || type->id == TYPE_DAY_TIME;
}
static inline bool type_is_nested(const Type *type) {
    return type->id >= TYPE_ARRAY;
}
