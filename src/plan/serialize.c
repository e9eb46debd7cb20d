#include "plan/serialize.h"

#include "plan/codec.h"
#include "vector/page.h"

enum { PLAN_MAGIC = 0x4c50544d /* MTPL */, PLAN_VERSION = 1 };

static void require_bytes(const Codec *codec, size_t length) {
    if (!codec->out && length > (size_t)(codec->end - codec->next))
        error_raise("INTERNAL_ERROR", "A serialized plan ends too early.");
}

void code_bytes(Codec *codec, void *bytes, size_t length) {
    if (codec->out) {
        buffer_append(codec->out, bytes, length);
        return;
    }
    require_bytes(codec, length);
    memcpy(bytes, codec->next, length);
    codec->next += length;
}

void *code_start(Codec *codec, const void *source, size_t bytes) {
    error_check_stack();
    bool present = source;
    CODE(codec, present);
    if (!present) return NULL;
    return source ? arena_copy(codec->arena, source, bytes) : arena_calloc(codec->arena, bytes);
}

void *code_items(Codec *codec, const void *items, uint32_t *count, size_t item_bytes) {
    CODE(codec, *count);
    require_bytes(codec, *count);
    if (!*count) return NULL;
    return items ? arena_copy(codec->arena, items, *count * item_bytes)
                 : arena_calloc(codec->arena, *count * item_bytes);
}

const char *code_text(Codec *codec, const char *text) {
    uint32_t bytes = text ? strlen(text) + 1 : 0;
    char *copy = code_items(codec, text, &bytes, 1);
    if (!copy) return NULL;
    code_bytes(codec, copy, bytes);
    return copy;
}

const void *code_blob(Codec *codec, const void *bytes, uint64_t *length) {
    CODE(codec, *length);
    require_bytes(codec, *length);
    void *place = codec->out || !*length ? (void *)bytes : arena_alloc(codec->arena, *length);
    if (*length) code_bytes(codec, place, *length);
    return place;
}

void code_options(Codec *codec, OptionList *options) {
    CODE_EACH(codec, option, *options) {
        option->key = code_text(codec, option->key);
        option->value = code_text(codec, option->value);
    }
}

static const void *code_handle(Codec *codec, const void *address) {
    CODE(codec, address);
    return address;
}

static uint32_t code_id(Codec *codec, uint32_t id) {
    if (codec->ids && id) {
        uint32_t place = 0;
        while (place < codec->ids->count && codec->ids->items[place] != id) place++;
        if (place == codec->ids->count) list_push(codec->arena, codec->ids, id);
        id = place + 1;
    }
    CODE(codec, id);
    return id;
}

/* A name that is only shown. */
static const char *code_label(Codec *codec, const char *name) {
    return code_text(codec, codec->ids ? NULL : name);
}

void code_fields(Codec *codec, FieldList *fields) {
    CODE_EACH(codec, field, *fields) {
        field->name = code_text(codec, field->name);
        field->type = code_type(codec, field->type);
        CODE(codec, field->nullable);
        field->metadata = code_text(codec, field->metadata);
    }
}

const Type *code_type(Codec *codec, const Type *source) {
    Type *type = code_start(codec, source, sizeof *type);
    CODE(codec, type->id);
    CODE(codec, type->precision);
    CODE(codec, type->scale);
    CODE(codec, type->first_unit);
    CODE(codec, type->last_unit);
    code_fields(codec, &type->fields);
    return type;
}

const Batch *code_batch(Codec *codec, const Batch *batch, const Type *const *types, uint32_t column_count) {
    PagePlan plan = codec->out ? page_plan(codec->arena, batch) : (PagePlan){0};
    uint64_t bytes = plan.bytes;
    CODE(codec, bytes);
    require_bytes(codec, bytes);
    void *page = arena_calloc(codec->arena, bytes);
    if (codec->out) page_pack(plan, page);
    code_bytes(codec, page, bytes);
    return codec->out ? batch : page_unpack(codec->arena, page, types, column_count);
}

static const Vector *code_value(Codec *codec, const Vector *value, const Type *type) {
    Batch row = {1, 1, &value};
    const Batch *coded = code_batch(codec, &row, &type, 1);
    return coded->columns[0];
}

static const Function *code_function(Codec *codec, const Function *function) {
    bool by_handle = function && function->flags & FUNC_USER;
    CODE(codec, by_handle);
    if (by_handle) return codec->remote ? codec->remote->code_function(codec, function) : code_handle(codec, function);
    const char *name = code_text(codec, function ? function->name : NULL);
    if (codec->out || !name) return function;
    function = codec->find_function(name);
    if (!function) error_raise("INTERNAL_ERROR", "A serialized plan calls the unknown function `%s`.", name);
    return function;
}

static const Expr *code_expr(Codec *codec, const Expr *source);

/* So that an error on another machine shows its place too. The statement's text is coded when it changes. */
static const Position *code_position(Codec *codec, const Position *source) {
    Position *position = code_start(codec, source && source->source ? source : NULL, sizeof *position);
    if (!position) return NULL;
    CODE(codec, position->line);
    CODE(codec, position->column);
    SqlSource *sql = code_start(codec, position->source == codec->last_sql ? NULL : position->source, sizeof *sql);
    if (sql) {
        sql->text = code_text(codec, sql->text);
        CODE(codec, sql->length);
        CODE(codec, sql->line);
        CODE(codec, sql->column);
        codec->last_sql = codec->out ? position->source : sql;
    }
    position->source = codec->last_sql;
    return position;
}

void code_exprs(Codec *codec, ExprList *exprs) {
    CODE_EACH(codec, expr, *exprs) {
        *expr = code_expr(codec, *expr);
    }
}

static const Expr *code_expr(Codec *codec, const Expr *source) {
    Expr *expr = code_start(codec, source, sizeof *expr);
    if (!expr) return NULL;
    CODE(codec, expr->kind);
    expr->type = code_type(codec, expr->type);
    CODE(codec, expr->nullable);
    code_exprs(codec, &expr->args);
    if (expr->kind == EXPR_LITERAL) expr->value = code_value(codec, expr->value, expr->type);
    expr->column = code_id(codec, expr->column);
    expr->name = (expr->kind == EXPR_COLUMN ? code_label : code_text)(codec, expr->name);
    CODE(codec, expr->op);
    CODE(codec, expr->mode);
    expr->function = code_function(codec, expr->function);
    if (codec->remote) expr->position = code_position(codec, expr->position);
    CODE(codec, expr->distinct);
    CODE(codec, expr->ignore_nulls);
    expr->filter = code_expr(codec, expr->filter);
    expr->subquery = code_plan(codec, expr->subquery);
    return expr;
}

void code_columns(Codec *codec, ColumnList *columns) {
    CODE_EACH(codec, column, *columns) {
        column->id = code_id(codec, column->id);
        column->name = code_label(codec, column->name);
        column->type = code_type(codec, column->type);
        CODE(codec, column->nullable);
    }
}

static const Table *code_table(Codec *codec, const Table *source) {
    Table *table = code_start(codec, source, sizeof *table);
    if (!table) return NULL;
    table->name = code_text(codec, table->name);
    CODE(codec, table->format);
    CODE_EACH(codec, path, table->paths) {
        *path = code_text(codec, *path);
    }
    code_options(codec, &table->options);
    code_fields(codec, &table->fields);
    CODE(codec, table->partition_field_count);
    CODE(codec, table->schema_given);
    if (codec->remote) {
        codec->remote->code_files(codec, table);
        return table;
    }
    table->snapshot = (struct Snapshot *)code_handle(codec, codec->ids ? NULL : table->snapshot);
    table->share = code_handle(codec, table->share);
    return table;
}

static void code_source(Codec *codec, Plan *plan) {
    plan->table = code_table(codec, plan->table);
    code_columns(codec, &plan->read);
    CODE_EACH(codec, field, plan->fields) {
        CODE(codec, *field);
    }
    if (plan->kind == PLAN_VALUES)
        plan->rows = code_batch(codec, plan->rows, columns_types(codec->arena, plan->output), plan->output.count);
    CODE(codec, plan->start);
    CODE(codec, plan->end);
    CODE(codec, plan->step);
    if (plan->kind != PLAN_STAGE) return;
    plan->stage =
        codec->remote ? codec->remote->code_stage(codec, plan) : (struct Stage *)code_handle(codec, plan->stage);
}

void code_order(Codec *codec, SortKeyList *order) {
    CODE_EACH(codec, key, *order) {
        key->expr = code_expr(codec, key->expr);
        CODE(codec, key->descending);
        CODE(codec, key->nulls_first);
    }
}

static void code_plan_exprs(Codec *codec, Plan *plan) {
    plan->condition = code_expr(codec, plan->condition);
    code_exprs(codec, &plan->exprs);
    code_exprs(codec, &plan->keys);
    code_order(codec, &plan->order);
    CODE_EACH(codec, frame, plan->frames) {
        CODE(codec, frame->by_rows);
        frame->lower = code_expr(codec, frame->lower);
        frame->upper = code_expr(codec, frame->upper);
    }
}

const Plan *code_plan(Codec *codec, const Plan *source) {
    Plan *plan = code_start(codec, source, sizeof *plan);
    if (!plan) return NULL;
    CODE(codec, plan->kind);
    CODE_EACH(codec, input, plan->inputs) {
        *input = code_plan(codec, *input);
    }
    code_columns(codec, &plan->output);
    CODE(codec, plan->estimated_rows);
    CODE(codec, plan->estimated_work);
    code_plan_exprs(codec, plan);
    code_source(codec, plan);
    CODE(codec, plan->join_type);
    for (int side = 0; side < 2; side++) {
        CODE(codec, plan->hints[side].strategy);
        CODE(codec, plan->hints[side].skewed);
    }
    CODE(codec, plan->lateral);
    CODE(codec, plan->phase);
    CODE(codec, plan->outer);
    CODE(codec, plan->within_partitions);
    CODE(codec, plan->limit);
    CODE(codec, plan->offset);
    CODE(codec, plan->partition_count);
    plan->shared_id = code_id(codec, plan->shared_id);
    plan->name = code_text(codec, plan->name);
    CODE(codec, plan->all);
    CODE(codec, plan->optional_uses);
    /* A sealed plan stays with the driver. Written out, its copies would multiply. */
    bool is_sealed = plan->anchor && !plan->next_level;
    CODE(codec, is_sealed);
    plan->anchor = is_sealed ? code_handle(codec, plan->anchor) : code_plan(codec, plan->anchor);
    plan->next_level = code_plan(codec, plan->next_level);
    return plan;
}

static void code_header(Codec *codec) {
    uint32_t magic = PLAN_MAGIC, version = PLAN_VERSION;
    CODE(codec, magic);
    CODE(codec, version);
    if (magic != PLAN_MAGIC || version != PLAN_VERSION)
        error_raise("INTERNAL_ERROR", "The bytes are no serialized plan of version %d.", PLAN_VERSION);
}

void plan_serialize(Buffer *out, const Plan *plan) {
    Codec codec = {arena_create(out->arena), out};
    code_header(&codec);
    code_plan(&codec, plan);
    arena_destroy(codec.arena);
}

void plan_write_meaning(Buffer *out, const Plan *plan) {
    Codec codec = {arena_create(out->arena), out, .ids = &(IndexList){0}};
    code_plan(&codec, plan);
    arena_destroy(codec.arena);
}

const Plan *plan_deserialize(Query *query, FunctionFinder find_function, const void *bytes, size_t length) {
    Codec codec = {query->arena, NULL, bytes, (const char *)bytes + length, find_function};
    code_header(&codec);
    return code_plan(&codec, NULL);
}
