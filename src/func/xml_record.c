/* XML text to and from typed values. A document becomes JSON's tokens, and is converted as they are. */
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "format/json.h"
#include "format/text_type.h"
#include "func/coercion.h"
#include "func/record_text.h"
#include "func/xml.h"
#include "vector/text.h"

typedef struct XmlCall {
    const JsonOptions *values; /* The formats of dates and times. */
    RecordMode mode;
    const char *row_tag, *value_tag, *attribute_prefix;
    bool excludes_attributes;
} XmlCall;

static bool is_option(const char *key) {
    static const char *const names[] = {
        "rowTag",     "valueTag",        "attributePrefix",    "excludeAttribute", "mode", "columnNameOfCorruptRecord",
        "dateFormat", "timestampFormat", "timestampNTZFormat", "timeZone"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (strcasecmp(key, names[i]) == 0) return true;
    return false;
}

/* The variant is 1 for writing. */
static void *xml_prepare(Arena *arena, const Query *query, const Expr *call) {
    OptionList given = record_options(arena, call);
    XmlCall state = {json_options(arena, query->settings, given, call->function->variant),
                     record_mode(call, given),
                     options_text(given, "rowTag", "ROW"),
                     options_text(given, "valueTag", "_VALUE"),
                     options_text(given, "attributePrefix", "_"),
                     options_boolean(given, "excludeAttribute", false)};
    return arena_copy(arena, &state, sizeof state);
}

/* An element, an attribute, or the text of an element that has either; with the name of its field. */
typedef struct Member {
    const char *name;
    const xmlNode *node;
    bool is_text;
    const xmlNode *owner;
} Member;
typedef LIST(Member) MemberList;

static Text text_within(Arena *arena, const xmlNode *node) {
    Buffer all = {arena};
    for (const xmlNode *child = node->children; child; child = child->next)
        if (child->type == XML_TEXT_NODE || child->type == XML_CDATA_SECTION_NODE)
            buffer_puts(&all, (const char *)child->content);
    Text text = {buffer_text(&all), all.length};
    while (text.length && (uint8_t)text.bytes[text.length - 1] <= ' ') text.length--;
    while (text.length && (uint8_t)text.bytes[0] <= ' ') text = text_from(text, 1);
    return text;
}

/* Returns whether there is more than text. */
static bool add_members(const Call *call, Member owner, MemberList *members) {
    const XmlCall *xml = call->state;
    const xmlNode *node = owner.node;
    uint32_t before = members->count;
    bool is_element = !owner.is_text && node->type == XML_ELEMENT_NODE;
    for (const xmlAttr *attribute = is_element && !xml->excludes_attributes ? node->properties : NULL; attribute;
         attribute = attribute->next)
        list_push(call->arena, members,
                  (Member){arena_printf(call->arena, "%s%s", xml->attribute_prefix, (const char *)attribute->name),
                           (const xmlNode *)attribute, true, node});
    for (const xmlNode *child = is_element ? node->children : NULL; child; child = child->next)
        if (child->type == XML_ELEMENT_NODE)
            list_push(call->arena, members, (Member){(const char *)child->name, child, false, node});
    bool has_parts = members->count > before;
    if (text_within(call->arena, node).length)
        list_push(call->arena, members, (Member){xml->value_tag, node, true, node});
    return has_parts;
}

/* The root element, which lasts until the scratch arena is reset. Its node is NULL if the text is malformed. */
static Member root_of(Arena *scratch, Text text) {
    const xmlDoc *document = xml_parse(scratch, text);
    const xmlNode *node = document ? document->children : NULL;
    while (node && node->type != XML_ELEMENT_NODE) node = node->next;
    return (Member){"", node};
}

/* from_xml */

static JsonToken leaf_token(const Call *call, Member member, const Type *type) {
    for (const xmlNode *child = member.node->children; child && !member.is_text; child = child->next) {
        if (child->type != XML_ELEMENT_NODE) continue;
        if (type->id != TYPE_STRING) return (JsonToken){.kind = JSON_OBJECT}; /* Which does not fit. */
        error_raise("UNSUPPORTED_FEATURE", "`from_xml` cannot read <%s>, which has elements, as a STRING.",
                    member.name);
    }
    Text text = text_within(call->arena, member.node);
    JsonKind kind = type_is_integral(type) ? JSON_INTEGER : type_is_floating(type) ? JSON_REAL : JSON_STRING;
    if (!text.length && type->id != TYPE_STRING) kind = JSON_NULL;
    if (type->id == TYPE_BOOLEAN && (text_is_word(text, "true") || text_is_word(text, "1")))
        return (JsonToken){"true", 4, JSON_BOOLEAN};
    if (type->id == TYPE_BOOLEAN && (text_is_word(text, "false") || text_is_word(text, "0")))
        return (JsonToken){"false", 5, JSON_BOOLEAN};
    return (JsonToken){text.bytes, (uint32_t)text.length, kind};
}

static uint32_t open_token(Arena *arena, JsonTokens *tokens, JsonKind kind) {
    list_push(arena, tokens, (JsonToken){.kind = kind});
    return tokens->count;
}

static void close_token(JsonTokens *tokens, uint32_t first) {
    tokens->items[first - 1].length = tokens->count - first;
}

static void put_name(Arena *arena, JsonTokens *tokens, const char *name) {
    list_push(arena, tokens, (JsonToken){arena_strdup(arena, name), (uint32_t)strlen(name), JSON_STRING});
}

static void put_value(const Call *call, JsonTokens *tokens, Member member, const Type *type);

/* An array takes all the members of its name, and any other field the last. */
static void put_field(const Call *call, JsonTokens *tokens, MemberList members, const Field *field) {
    MemberList named = {0};
    list_each (member, members)
        if (strcmp(member->name, field->name) == 0) list_push(call->arena, &named, *member);
    if (!named.count) return;
    put_name(call->arena, tokens, field->name);
    if (field->type->id != TYPE_ARRAY) {
        put_value(call, tokens, named.items[named.count - 1], field->type);
        return;
    }
    uint32_t first = open_token(call->arena, tokens, JSON_ARRAY);
    list_each (member, named) put_value(call, tokens, *member, field->type->fields.items[0].type);
    close_token(tokens, first);
}

static void put_value(const Call *call, JsonTokens *tokens, Member member, const Type *type) {
    error_check_stack();
    if (!type_is_nested(type)) {
        list_push(call->arena, tokens, leaf_token(call, member, type));
        return;
    }
    MemberList members = {0};
    add_members(call, member, &members);
    uint32_t first = open_token(call->arena, tokens, JSON_OBJECT);
    if (type->id == TYPE_STRUCT)
        list_each (field, type->fields) put_field(call, tokens, members, field);
    for (uint32_t i = 0; type->id == TYPE_MAP && i < members.count; i++) {
        put_name(call->arena, tokens, members.items[i].name);
        put_value(call, tokens, members.items[i], type->fields.items[1].type);
    }
    close_token(tokens, first);
}

static const Vector *from_xml_kernel(const Call *call) {
    const XmlCall *xml = call->state;
    Arena *arena = call->arena, *scratch = arena_create(arena);
    uint32_t count = call->count, *places = arena_array(arena, uint32_t, count);
    uint8_t *malformed = arena_calloc(arena, count), *fits = arena_alloc(arena, count);
    JsonTokens tokens = {0};
    for (uint32_t row = 0; row < count; row++, arena_reset(scratch)) {
        Member root = vector_is_null(call->args[0], row) ? (Member){0} : root_of(scratch, arg_text(call, 0, row));
        places[row] = tokens.count;
        malformed[row] = !root.node;
        if (root.node)
            put_value(call, &tokens, root, call->expr->type);
        else
            open_token(arena, &tokens, JSON_OBJECT);
    }
    arena_destroy(scratch);
    const JsonToken **values = arena_array(arena, const JsonToken *, count);
    for (uint32_t row = 0; row < count; row++) values[row] = &tokens.items[places[row]];
    Vector *result = json_convert(arena, xml->values, values, count, call->expr->type, fits);
    for (uint32_t row = 0; row < count; row++) malformed[row] |= fits[row] != JSON_FITS;
    /* Unlike from_json, it keeps no part of a record that does not fit. */
    for (uint32_t i = 0; i < result->type->fields.count; i++)
        result->children[i] = vector_add_nulls(arena, result->children[i], malformed);
    record_apply_mode(call, xml->mode, result, malformed);
    return result;
}

static const Type *require_struct(Query *query, const Function *function, const Type *type) {
    if (type->id != TYPE_STRUCT)
        error_raise("DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE", "`%s` is for structs, not \"%s\".", function->name,
                    type_sql(query->arena, type));
    return type;
}

static const Expr *resolve_from_xml(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 3);
    const Type *type = require_struct(query, function, record_schema(query, function, args, 1));
    json_check_type(query->arena, type);
    return record_call(query, function, type, func_argument_as(query, function, args, 0, type_of(TYPE_STRING)), args, 2,
                       is_option);
}

/* schema_of_xml */

static int compare_members(const void *first, const void *second) {
    const Member *a = first, *b = second;
    int order = strcmp(a->name, b->name);
    return order ? order : ((uintptr_t)a->owner > (uintptr_t)b->owner) - ((uintptr_t)a->owner < (uintptr_t)b->owner);
}

static const Type *infer_leaf(Arena *arena, MemberList texts) {
    TextKinds kinds = {0};
    list_each (member, texts) {
        Text text = text_within(arena, member->node);
        text_kinds_add(&kinds, text.bytes, text.length);
    }
    const Type *type = texts.count ? text_kinds_type(arena, kinds) : type_of(TYPE_STRING);
    return type_is_integral(type) ? type_of(TYPE_LONG) : type;
}

/* The type that holds each of the values. */
static const Type *infer(const Call *call, MemberList values, bool is_root) {
    error_check_stack();
    MemberList members = {0};
    bool has_parts = is_root;
    list_each (value, values) has_parts |= add_members(call, *value, &members);
    if (!has_parts) return infer_leaf(call->arena, members);
    if (members.count) qsort(members.items, members.count, sizeof(Member), compare_members);
    FieldList fields = {0};
    for (uint32_t first = 0, end = 1; first < members.count; first = end++) {
        bool repeats = false;
        for (; end < members.count && strcmp(members.items[end].name, members.items[first].name) == 0; end++)
            repeats |= members.items[end].owner == members.items[end - 1].owner;
        const Type *type = infer(call, (MemberList){members.items + first, end - first}, false);
        list_push(call->arena, &fields,
                  (Field){members.items[first].name, repeats ? type_array(call->arena, type, true) : type, true});
    }
    return type_struct(call->arena, fields);
}

static bool schema_of_xml_row(const Call *call, uint32_t row, Buffer *out) {
    Member root = root_of(call->arena, arg_text(call, 0, row));
    if (!root.node)
        error_raise("MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION", "The XML '%s' is malformed.",
                    text_excerpt(call->arena, arg_text(call, 0, row)));
    buffer_puts(out, type_sql(call->arena, infer(call, (MemberList){&root, 1}, true)));
    return true;
}
TEXT_KERNEL(schema_of_xml)

static const Expr *resolve_schema_of_xml(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 2);
    const Type *string = type_of(TYPE_STRING);
    return record_call(query, function, string, func_constant_argument(query, function, args, 0, string), args, 1,
                       is_option);
}

/* to_xml */

typedef struct Cell {
    const char *name;
    const Vector *vector;
    uint32_t row;
} Cell;
typedef LIST(Cell) CellList;

static Text cell_text(const Call *call, Cell cell) {
    Buffer text = {call->arena};
    TypeId id = cell.vector->type->id;
    bool is_as_json = id == TYPE_BINARY || (id >= TYPE_DATE && id <= TYPE_TIMESTAMP_NTZ);
    if (is_as_json)
        json_write_value(&text, ((const XmlCall *)call->state)->values, cell.vector, cell.row);
    else
        vector_write_text(&text, cell.vector, cell.row, call->query->settings->time_zone);
    return (Text){buffer_text(&text) + is_as_json, text.length - (is_as_json ? 2 : 0)};
}

static void write_escaped(Buffer *out, Text text, bool in_quotes) {
    for (const char *byte = text.bytes; byte < text.bytes + text.length; byte++) {
        const char *entity = *byte == '<' ? "&lt;" : *byte == '&' ? "&amp;" : NULL;
        if (*byte == '>' && (byte == text.bytes || byte[-1] == ']')) entity = "&gt;"; /* It might end "]]>". */
        if (*byte == '"' && in_quotes) entity = "&quot;";
        buffer_append(out, entity ? entity : byte, entity ? strlen(entity) : 1);
    }
}

static void write_name(Buffer *out, const char *before, const char *name) {
    bool is_valid = *name && !strchr("-.0123456789", *name);
    for (const char *byte = name; *byte; byte++)
        is_valid &= (uint8_t)*byte >= 0x80 || isalnum((uint8_t)*byte) || strchr("_-.:", *byte);
    if (!is_valid)
        error_raise("INVALID_PARAMETER_VALUE", "'%s' cannot be the name of an XML element or attribute.", name);
    buffer_printf(out, "%s%s", before, name);
}

/* The fields of a struct, the entries of a map, or the elements of an array, without those that are NULL. */
static CellList parts_of(const Call *call, Cell cell) {
    const Vector *vector = cell.vector;
    const Type *type = vector->type;
    CellList parts = {0};
    ListRef range = type->id == TYPE_STRUCT ? (ListRef){0, type->fields.count}
                    : type_is_nested(type)  ? ((const ListRef *)vector->values)[cell.row]
                                            : (ListRef){0};
    for (uint32_t i = range.offset; i < range.offset + range.length; i++) {
        Cell part = type->id == TYPE_STRUCT ? (Cell){type->fields.items[i].name, vector->children[i], cell.row}
                                            : (Cell){"item", vector->children[type->id == TYPE_MAP], i};
        if (type->id == TYPE_MAP) {
            Text key = cell_text(call, (Cell){NULL, vector->children[0], i});
            part.name = arena_strndup(call->arena, key.bytes, key.length);
        }
        if (!vector_is_null(part.vector, part.row)) list_push(call->arena, &parts, part);
    }
    return parts;
}

/* Writes the attributes among the parts, and gives the child elements and the text. */
static CellList write_attributes(const Call *call, Buffer *out, Cell cell, Text *text) {
    const XmlCall *xml = call->state;
    size_t prefix = strlen(xml->attribute_prefix);
    CellList parts = parts_of(call, cell), children = {0};
    list_each (part, parts) {
        if (strcmp(part->name, xml->value_tag) == 0) {
            *text = cell_text(call, *part);
        } else if (prefix && strncmp(part->name, xml->attribute_prefix, prefix) == 0) {
            write_name(out, " ", part->name + prefix);
            buffer_puts(out, "=\"");
            write_escaped(out, cell_text(call, *part), true);
            buffer_putc(out, '"');
        } else if (part->vector->type->id == TYPE_ARRAY && cell.vector->type->id != TYPE_ARRAY) {
            CellList items = parts_of(call, *part);
            list_each (item, items) list_push(call->arena, &children, (Cell){part->name, item->vector, item->row});
        } else {
            list_push(call->arena, &children, *part);
        }
    }
    return children;
}

static void write_element(const Call *call, Buffer *out, Cell cell, int indent) {
    error_check_stack();
    Text text = type_is_nested(cell.vector->type) ? (Text){0} : cell_text(call, cell);
    write_name(out, "<", cell.name);
    CellList children = write_attributes(call, out, cell, &text);
    if (!text.bytes && !children.count) {
        buffer_puts(out, "/>");
        return;
    }
    buffer_putc(out, '>');
    if (text.length) write_escaped(out, text, false);
    list_each (child, children) {
        buffer_printf(out, "\n%*s", indent + 4, "");
        write_element(call, out, *child, indent + 4);
    }
    if (children.count) buffer_printf(out, "\n%*s", indent, "");
    buffer_printf(out, "</%s>", cell.name);
}

static bool to_xml_row(const Call *call, uint32_t row, Buffer *out) {
    write_element(call, out, (Cell){((const XmlCall *)call->state)->row_tag, call->args[0], row}, 0);
    return true;
}
TEXT_KERNEL(to_xml)

static const Expr *resolve_to_xml(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 2);
    require_struct(query, function, args.items[0]->type);
    return record_call(query, function, type_of(TYPE_STRING), args.items[0], args, 1, is_option);
}

#define OPTIONS "options MAP<STRING, STRING>?"
#define ORDER "'<order id=\"7\"><kg>1.5</kg><kg>4</kg></order>'"

static const Function functions[] = {
    {"from_xml", NULL, "(xml STRING, schema STRING, " OPTIONS ") -> ANY", FUNC_PARTIAL, 0, resolve_from_xml,
     xml_prepare, from_xml_kernel,
     .doc = "Reads an element as a struct. An attribute is the field `_name`, and text beside attributes is `_VALUE`.",
     .examples = {{"from_xml(" ORDER ", '_id INT, kg ARRAY<DOUBLE>')", "{7, [1.5, 4.0]}"}}},
    {"to_xml", NULL, "(value ANY, " OPTIONS ") -> STRING", FUNC_PARTIAL, 1, resolve_to_xml, xml_prepare, to_xml_kernel,
     .doc = "Writes a struct as an element, whose name is the option rowTag.",
     .examples = {{"to_xml(named_struct('_id', 7))", "<ROW id=\"7\"/>"}}},
    {"schema_of_xml", NULL, "(xml STRING, " OPTIONS ") -> STRING", FUNC_NULL_PROPAGATES, 0, resolve_schema_of_xml,
     xml_prepare, schema_of_xml_kernel, .doc = "The type of a constant XML text, as from_xml takes it.",
     .examples = {{"schema_of_xml(" ORDER ")", "STRUCT<_id: BIGINT, kg: ARRAY<DOUBLE>>"}}},
};
FUNCTION_FAMILY(xml_record, "XML", functions);
