/* Casts written as functions, and typeof. */
#include "func/family.h"

/* The variant is the TypeId. */
static const Expr *resolve_cast(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    return func_cast(query, args.items[0], type_of(function->variant), func_mode(query));
}

static const Expr *resolve_typeof(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    const char *name = type_name(query->arena, args.items[0]->type);
    return expr_text(query->arena, name);
}

#define CAST_TO(name, sql, id)                                                                                         \
    name, NULL, "(value ANY) -> " sql, .variant = (id), .resolve = resolve_cast, .doc = "CAST(value AS " sql ")."

static const Function functions[] = {
    {CAST_TO("boolean", "BOOLEAN", TYPE_BOOLEAN), .examples = {{"boolean('yes')", "true"}}},
    {CAST_TO("tinyint", "TINYINT", TYPE_BYTE), .examples = {{"tinyint('12')", "12"}}},
    {CAST_TO("smallint", "SMALLINT", TYPE_SHORT), .examples = {{"smallint(true)", "1"}}},
    {CAST_TO("int", "INT", TYPE_INT), .examples = {{"int(-2.7)", "-2"}}},
    {CAST_TO("bigint", "BIGINT", TYPE_LONG), .examples = {{"bigint(' 42 ')", "42"}}},
    {CAST_TO("float", "FLOAT", TYPE_FLOAT), .examples = {{"float(0.1)", "0.1"}}},
    {CAST_TO("double", "DOUBLE", TYPE_DOUBLE), .examples = {{"double(12000000)", "1.2E7"}}},
    {CAST_TO("decimal", "DECIMAL(10,0)", TYPE_DECIMAL), .examples = {{"decimal(2.5)", "3"}}},
    {CAST_TO("string", "STRING", TYPE_STRING), .examples = {{"string(1.50)", "1.50"}}},
    {CAST_TO("binary", "BINARY", TYPE_BINARY), .examples = {{"binary('ab')", "ab"}}},
    {CAST_TO("date", "DATE", TYPE_DATE), .examples = {{"date('2024-2-9')", "2024-02-09"}}},
    {CAST_TO("timestamp", "TIMESTAMP", TYPE_TIMESTAMP),
     .examples = {{"timestamp('2024-02-09')", "2024-02-09 00:00:00"}}},
    {"typeof", NULL, "(value ANY) -> STRING", .resolve = resolve_typeof, .doc = "The name of the value's type.",
     .examples = {{"typeof(1.50)", "decimal(3,2)"}}},
};

FUNCTION_FAMILY(conversion, "Conversions", functions);
