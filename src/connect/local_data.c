/* createDataFrame: rows that the client sends as Arrow, with a schema that wins over Arrow's. */
#include "connect/convert.h"
#include "format/arrow_ipc.h"

static Relation *data_relation(Arena *arena, FieldList fields, const Batch *rows) {
    Relation *data = relation_new(arena, REL_DATA, NOWHERE, NULL);
    data->schema = arena_copy(arena, &fields, sizeof fields);
    data->rows = rows;
    return data;
}

/* `bytes` may be empty if there is a schema. */
static const Relation *read_stream(Arena *arena, ProtobufCBinaryData bytes, const FieldList *schema) {
    if (!bytes.len && !schema) message_reject("A local relation has neither rows nor a schema.");
    FieldList found = bytes.len ? (FieldList){0} : *schema, fields = {0};
    const Batch *read = bytes.len ? arrow_ipc_read(arena, bytes.data, bytes.len, &found) : NULL;
    if (!schema) schema = &found;
    if (schema->count != found.count) message_reject("The schema of a local relation does not match its rows.");

    Batch *rows = batch_new(arena, found.count, read ? read->row_count : 0);
    AstList items = {0};
    bool casts = false;
    for (uint32_t i = 0; i < found.count; i++) {
        Field wanted = schema->items[i];
        const Vector *fitted =
            read ? vector_as_field(arena, read->columns[i], &wanted) : vector_nulls(arena, wanted.type, 0);
        rows->columns[i] = fitted ? fitted : read->columns[i];
        list_push(arena, &fields, (Field){arena_printf(arena, "c%u", i), rows->columns[i]->type, wanted.nullable});
        const Ast *column = ast_column(arena, NOWHERE, fields.items[i].name);
        list_push(arena, &items,
                  ast_alias_with(arena, fitted ? column : ast_cast(arena, column, wanted.type), wanted.name,
                                 wanted.metadata));
        casts |= !fitted;
    }
    return casts ? select_over(arena, data_relation(arena, fields, rows), items) : data_relation(arena, *schema, rows);
}

const Relation *convert_local(const Converter *converter, const Pb__Rel__Local *message) {
    FieldList schema = *message->schema ? convert_schema_text(converter->arena, message->schema) : (FieldList){0};
    return read_stream(converter->arena, message->data, *message->schema ? &schema : NULL);
}

static ProtobufCBinaryData find_upload(const Converter *converter, const char *hash) {
    const Definition *upload = views_find(&converter->request->client->uploads, converter->arena, hash);
    if (!upload || !upload->payload)
        error_raise("INVALID_PLAN_INPUT", "The uploaded rows %s are not in this session, which may have expired.",
                    hash);
    return *(const ProtobufCBinaryData *)upload->payload;
}

/* Each upload is decoded once, and kept among the uploads under a name that no hash has. */
static const Relation *read_upload(const Converter *converter, const char *hash, const char *schema_hash) {
    ViewSet *uploads = &converter->request->client->uploads;
    const char *name = arena_printf(converter->arena, "%s as %s", hash, schema_hash);
    Definition *decoded = views_find(uploads, converter->arena, name);
    if (decoded && decoded->relation) return decoded->relation;
    decoded = definition_create(converter->arena);
    Converter holder = {decoded->arena, converter->request};
    FieldList schema = {0};
    if (*schema_hash)
        schema = convert_schema_text(decoded->arena, (const char *)find_upload(&holder, schema_hash).data);
    decoded->relation = read_stream(decoded->arena, find_upload(&holder, hash), *schema_hash ? &schema : NULL);
    views_put(uploads, name, decoded, true);
    return decoded->relation;
}

const Relation *convert_uploaded(const Converter *converter, const Pb__Rel__Uploaded *message) {
    if (!message->n_data_hashes) message_reject("A local relation has no rows.");
    Relation *all = relation_new(converter->arena, REL_UNION, NOWHERE, NULL);
    for (size_t i = 0; i < message->n_data_hashes; i++)
        list_push(converter->arena, &all->inputs,
                  read_upload(converter, message->data_hashes[i], message->schema_hash));
    return all->inputs.count == 1 ? all->inputs.items[0] : all;
}
