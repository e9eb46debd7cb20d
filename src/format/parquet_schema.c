/* Maps a file's schema tree to Spark's types, and matches the columns that a query wants to it. */
#include <strings.h>

#include "base/error.h"
#include "base/name_index.h"
#include "format/parquet_convert.h"

uint32_t physical_width(const ParquetNode *leaf) {
    static const uint32_t widths[] = {1, 4, 8, 12, 4, 8, sizeof(String)};
    return leaf->physical == PHYSICAL_FIXED ? leaf->fixed_length : widths[leaf->physical];
}

/* An unsigned type becomes the next wider signed one. */
static const Type *integer_type(Arena *arena, const ParquetNode *leaf) {
    uint32_t bits = leaf->physical == PHYSICAL_INT64 ? 64 : 32;
    if (leaf->logical == LOGICAL_INTEGER && bits == 32) bits = MIN(leaf->integer_bits, bits);
    bits <<= leaf->is_unsigned;
    if (bits > 64) return type_decimal(arena, 20, 0);
    return type_of(bits <= 8 ? TYPE_BYTE : bits <= 16 ? TYPE_SHORT : bits <= 32 ? TYPE_INT : TYPE_LONG);
}

/* A column that cannot be read is BINARY here, and raises only if a query wants it. */
static const Type *leaf_type(Arena *arena, const ParquetNode *leaf) {
    if (parquet_unreadable(leaf)) return type_of(TYPE_BINARY);
    if (leaf->interval) return leaf->interval;
    switch (leaf->logical) {
    case LOGICAL_STRING:
    case LOGICAL_ENUM:
    case LOGICAL_JSON:
    case LOGICAL_UUID: return type_of(TYPE_STRING);
    case LOGICAL_DECIMAL: return type_decimal(arena, leaf->precision, leaf->scale);
    case LOGICAL_DATE: return type_of(TYPE_DATE);
    case LOGICAL_TIMESTAMP: return type_of(leaf->is_instant ? TYPE_TIMESTAMP : TYPE_TIMESTAMP_NTZ);
    case LOGICAL_NULL: return type_of(TYPE_NULL);
    case LOGICAL_FLOAT16: return type_of(TYPE_FLOAT);
    default: break;
    }
    switch (leaf->physical) {
    case PHYSICAL_BOOLEAN: return type_of(TYPE_BOOLEAN);
    case PHYSICAL_INT32:
    case PHYSICAL_INT64: return integer_type(arena, leaf);
    case PHYSICAL_INT96: return type_of(TYPE_TIMESTAMP);
    case PHYSICAL_FLOAT: return type_of(TYPE_FLOAT);
    case PHYSICAL_DOUBLE: return type_of(TYPE_DOUBLE);
    default: return type_of(TYPE_BINARY);
    }
}

static ParquetShape map_field(Arena *arena, const ParquetNode *node);
static ParquetShape map_value(Arena *arena, const ParquetNode *node);

static ParquetShape shape_at(const ParquetNode *node) {
    return (ParquetShape){
        .node = node, .definition_level = node->definition_level, .repetition_level = node->repetition_level};
}

static ParquetShape map_struct(Arena *arena, const ParquetNode *node) {
    ParquetShape shape = shape_at(node);
    shape.children = arena_array(arena, ParquetShape, node->child_count);
    FieldList fields = {0};
    for (uint32_t i = 0; i < node->child_count; i++) {
        shape.children[i] = map_field(arena, &node->children[i]);
        list_push(arena, &fields, (Field){node->children[i].name, shape.children[i].type, true});
    }
    shape.type = type_struct(arena, fields);
    return shape;
}

/* An array or map, without its type or children. It is present wherever the parent of its repeated node is. */
static ParquetShape shape_around(Arena *arena, const ParquetNode *repeated) {
    return (ParquetShape){.node = repeated,
                          .definition_level = repeated->definition_level - 1,
                          .repetition_level = repeated->repetition_level - 1,
                          .element_level = repeated->definition_level,
                          .children = arena_zeros(arena, ParquetShape, 2)};
}

static ParquetShape map_array(Arena *arena, const ParquetNode *repeated, ParquetShape element) {
    ParquetShape shape = shape_around(arena, repeated);
    shape.children[0] = element;
    shape.type = type_array(arena, element.type, true);
    return shape;
}

/* The format's rules for lists from before it required a group around the element. */
static bool is_element_itself(const ParquetNode *list, const ParquetNode *repeated) {
    size_t length = strlen(list->name);
    bool tuple = strncmp(repeated->name, list->name, length) == 0 && strcmp(repeated->name + length, "_tuple") == 0;
    return repeated->child_count != 1 || repeated->children[0].repetition == REPETITION_REPEATED ||
           strcmp(repeated->name, "array") == 0 || tuple;
}

static ParquetShape map_map(Arena *arena, const ParquetNode *entry) {
    ParquetShape shape = shape_around(arena, entry);
    shape.children[0] = map_field(arena, &entry->children[0]);
    shape.children[1] = map_field(arena, &entry->children[1]);
    shape.type = type_map(arena, shape.children[0].type, shape.children[1].type, true);
    return shape;
}

/* One occurrence of a node. */
static ParquetShape map_value(Arena *arena, const ParquetNode *node) {
    if (node->physical != PHYSICAL_GROUP) {
        ParquetShape shape = shape_at(node);
        shape.type = leaf_type(arena, node);
        return shape;
    }
    const ParquetNode *inner = node->children;
    if (node->child_count != 1 || inner->repetition != REPETITION_REPEATED) return map_struct(arena, node);
    if (node->logical == LOGICAL_MAP && inner->child_count == 2) return map_map(arena, inner);
    /* A map without values is the array of its keys. */
    if (node->logical != LOGICAL_LIST && node->logical != LOGICAL_MAP) return map_struct(arena, node);
    bool bare = is_element_itself(node, inner);
    return map_array(arena, inner, bare ? map_value(arena, inner) : map_field(arena, &inner->children[0]));
}

/* A repeated field outside any list is an array. */
static ParquetShape map_field(Arena *arena, const ParquetNode *node) {
    ParquetShape value = map_value(arena, node);
    return node->repetition == REPETITION_REPEATED ? map_array(arena, node, value) : value;
}

static bool is_token(Bytes token, const char *text) {
    return token.length == strlen(text) && memcmp(token.data, text, token.length) == 0;
}

/* The next string, without its quotes, or else the next character. Empty at the end. */
static Bytes next_token(const char **json) {
    const char *start = *json + strspn(*json, " \t\r\n,:"), *end = start + (*start != '\0');
    if (*start == '"')
        for (; *end && *end != '"'; end++) end += *end == '\\' && end[1];
    *json = end + (*start == '"' && *end);
    return (Bytes){(const uint8_t *)start + (*start == '"'), (size_t)(end - start) - (*start == '"')};
}

/* The names of the flat types in a JSON schema of Spark's, which come in the order of the file's leaves. */
static NameList spark_leaf_types(Arena *arena, const char *json) {
    NameList names = {0};
    while (*json) {
        Bytes key = next_token(&json);
        if (is_token(key, "name")) {
            next_token(&json);
        } else if (is_token(key, "metadata")) {
            int depth = 0;
            do {
                next_token(&json);
                depth += (json[-1] == '{') - (json[-1] == '}');
            } while (depth > 0 && *json);
        } else if (is_token(key, "type") || (key.length > 4 && memcmp(key.data + key.length - 4, "Type", 4) == 0)) {
            Bytes value = next_token(&json);
            if (json[-1] == '"' && !is_token(value, "struct") && !is_token(value, "array") && !is_token(value, "map") &&
                !is_token(value, "udt"))
                list_push(arena, &names, arena_strndup(arena, (const char *)value.data, value.length));
        }
    }
    return names;
}

/* NULL unless the name is that of an interval which the leaf can hold. */
static const Type *interval_type(Arena *arena, const char *name, const ParquetNode *leaf) {
    static const char *const units[] = {"year", "month", "day", "hour", "minute", "second"};
    if (strncmp(name, "interval ", strlen("interval ")) != 0 || leaf->logical != LOGICAL_NONE) return NULL;
    int first = -1, last = -1;
    for (int unit = UNIT_YEAR; unit <= UNIT_SECOND; unit++) {
        if (!strstr(name, units[unit])) continue;
        if (first < 0) first = unit;
        last = unit;
    }
    bool months = last <= UNIT_MONTH && leaf->physical == PHYSICAL_INT32;
    bool micros = first >= UNIT_DAY && leaf->physical == PHYSICAL_INT64;
    return first >= 0 && (months || micros) ? type_interval(arena, (IntervalUnit)first, (IntervalUnit)last) : NULL;
}

void parquet_map_schema(Arena *arena, ParquetFile *file, const ParquetNode *root, ParquetNode **leaves) {
    /* Spark stores an interval as a plain integer, and names its type only in the schema that it adds to the footer. */
    const char *spark_schema = parquet_property(file, PARQUET_SPARK_SCHEMA_KEY);
    if (spark_schema && strstr(spark_schema, "\"interval ")) {
        NameList names = spark_leaf_types(arena, spark_schema);
        for (uint32_t i = 0; names.count == file->leaf_count && i < names.count; i++)
            leaves[i]->interval = interval_type(arena, names.items[i], leaves[i]);
    }
    file->shapes = arena_array(arena, ParquetShape, root->child_count);
    for (uint32_t i = 0; i < root->child_count; i++) {
        file->shapes[i] = map_field(arena, &root->children[i]);
        list_push(arena, &file->fields, (Field){root->children[i].name, file->shapes[i].type, true});
    }
    if (file->fields.count)
        file->field_names = name_index_create(arena, &file->fields.items->name, sizeof(Field), file->fields.count);
}

int parquet_match_name(const ParquetFile *file, FieldList fields, const char *name, bool case_sensitive) {
    int found = PARQUET_NO_FIELD;
    const NameIndex *index = fields.items == file->fields.items ? file->field_names : NULL;
    for (uint32_t i = name_index_first(index, name); i < fields.count; i = name_index_next(index, i)) {
        if ((case_sensitive ? strcmp : strcasecmp)(fields.items[i].name, name) != 0) continue;
        if (found != PARQUET_NO_FIELD)
            parquet_fail(file->path, "Its fields `%s` and `%s` both match the name `%s`.", fields.items[found].name,
                         fields.items[i].name, name);
        found = (int)i;
    }
    return found;
}

static bool is_readable_as(const ParquetFile *file, const ParquetShape *shape, const Type *type, bool case_sensitive) {
    if (!type_is_nested(shape->type)) {
        const char *unreadable = parquet_unreadable(shape->node);
        if (unreadable)
            error_raise("PARQUET_TYPE_ILLEGAL", "Illegal Parquet type: column `%s` of file %s is %s.",
                        shape->node->name, file->path, unreadable);
        return shape->type->id == TYPE_NULL || parquet_can_convert(shape, type);
    }
    if (shape->type->id != type->id) return false;
    for (uint32_t i = 0; i < type->fields.count; i++) {
        const Field *field = &type->fields.items[i];
        int child = (int)i;
        if (type->id == TYPE_STRUCT) child = parquet_match_name(file, shape->type->fields, field->name, case_sensitive);
        if (child != PARQUET_NO_FIELD && !is_readable_as(file, &shape->children[child], field->type, case_sensitive))
            return false;
    }
    return true;
}

typedef struct Mismatch {
    Arena *arena;
    const ParquetFile *file;
    const Field *stored, *wanted;
} Mismatch;

static void raise_mismatch(void *argument) {
    const Mismatch *mismatch = argument;
    error_raise("FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH",
                "Encountered error while reading file %s. Data type mismatches when reading Parquet column `%s`. "
                "Expected Spark type %s, actual Parquet type %s.",
                mismatch->file->path, mismatch->stored->name, type_name(mismatch->arena, mismatch->wanted->type),
                type_name(mismatch->arena, mismatch->stored->type));
}

int parquet_find_field(const ParquetFile *file, const Field *wanted, bool case_sensitive) {
    int field = parquet_match_name(file, file->fields, wanted->name, case_sensitive);
    if (field == PARQUET_NO_FIELD) return field;
    if (is_readable_as(file, &file->shapes[field], wanted->type, case_sensitive))
        return file->shapes[field].type->id == TYPE_NULL ? PARQUET_NO_FIELD : field;
    /* The names of the types need an arena, which must be gone before the jump. */
    Mismatch mismatch = {arena_create(NULL), file, &file->fields.items[field], wanted};
    Error error;
    error_catch(raise_mismatch, &mismatch, &error);
    arena_destroy(mismatch.arena);
    error_rethrow(&error);
}
