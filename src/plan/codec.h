/* One function per structure both writes and reads it, so the two directions cannot disagree. Each takes the value to
 * write, or NULL when reading, and returns what it read. Numbers are little-endian at their own width. */
#pragma once

#include "plan/serialize.h"

typedef struct Codec Codec;

/* How the layers above code what is only an address within one process. */
typedef struct RemoteCoding {
    void (*code_files)(Codec *codec, Table *table); /* Its snapshot and share; the rest has been coded. */
    struct Stage *(*code_stage)(Codec *codec, const Plan *plan);
    const Function *(*code_function)(Codec *codec, const Function *function); /* For FUNC_USER. */
} RemoteCoding;

struct Codec {
    Arena *arena;
    Buffer *out; /* NULL when reading. */
    const char *next, *end;
    FunctionFinder find_function;
    const RemoteCoding *remote; /* NULL within one process. */
    IndexList *ids;             /* When only the meaning is written: the ids met so far. */
    const SqlSource *last_sql;
};

void code_bytes(Codec *codec, void *bytes, size_t length);
#define CODE(codec, field) code_bytes(codec, &(field), sizeof(field))
/* Bytes with their length. */
const void *code_blob(Codec *codec, const void *bytes, uint64_t *length);

/* Codes whether there is a structure. Returns a copy of it to write from, a cleared one to read into, or NULL. */
void *code_start(Codec *codec, const void *source, size_t bytes);
/* Likewise for a list's items. */
void *code_items(Codec *codec, const void *items, uint32_t *count, size_t item_bytes);
#define CODE_EACH(codec, item, list)                                                                                   \
    (list).items = code_items(codec, (list).items, &(list).count, sizeof(__typeof__(*(list).items)));                  \
    (list).capacity = (list).count;                                                                                    \
    list_each (item, list)

const char *code_text(Codec *codec, const char *text);
void code_options(Codec *codec, OptionList *options);
const Type *code_type(Codec *codec, const Type *source);
void code_fields(Codec *codec, FieldList *fields);
const Batch *code_batch(Codec *codec, const Batch *batch, const Type *const *types, uint32_t column_count);
void code_exprs(Codec *codec, ExprList *exprs);
void code_columns(Codec *codec, ColumnList *columns);
void code_order(Codec *codec, SortKeyList *order);
const Plan *code_plan(Codec *codec, const Plan *source);
