/* What the functions that read and write JSON and CSV records share: their schemas, options and modes. */
#pragma once

#include "base/options.h"
#include "func/row_kernel.h"

/* A constant argument that is a type, in SQL or JSON. Every field becomes nullable. */
const Type *record_schema(Query *query, const Function *function, ExprList args, uint32_t index);
/* A call of the subject and, if there is an argument `options_index`, its options as a literal. Checks the options. */
Expr *record_call(Query *query, const Function *function, const Type *type, const Expr *subject, ExprList args,
                  uint32_t options_index, bool (*is_option)(const char *key));
OptionList record_options(Arena *arena, const Expr *call);

/* What becomes of a malformed record. */
typedef struct RecordMode {
    bool fails_fast;
    int corrupt_field; /* The field that gets its text, or -1. */
} RecordMode;

RecordMode record_mode(const Expr *call, OptionList options);
/* Acts on the rows of the result that are flagged as malformed. */
void record_apply_mode(const Call *call, RecordMode mode, Vector *result, const uint8_t *malformed);
