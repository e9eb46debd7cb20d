/* XPath 1.0 over XML text. */
#include "base/memory.h"
#include "eval/kernel.h"
#include "func/row_kernel.h"
#include "func/xml.h"
#include "vector/builder.h"

/* libxml2 compiles a path by recursion without a limit. */
enum { MAX_PATH_BYTES = 2048 };

static void free_path(void *slot) {
    xml_library()->xmlXPathFreeCompExpr(*(xmlXPathCompExpr **)slot);
}

static const void *compile_path(Arena *arena, const Call *call, Text text) {
    if (text.length > MAX_PATH_BYTES)
        error_raise("INVALID_PARAMETER_VALUE.PATTERN", "An XPath can have at most %d bytes.", MAX_PATH_BYTES);
    error_check_stack();
    xmlXPathCompExpr **path = arena_new(arena, xmlXPathCompExpr *);
    arena_on_release(arena, free_path, path);
    *path = xml_library()->xmlXPathCompile((xmlChar *)arena_strndup(arena, text.bytes, text.length));
    xml_check_memory();
    if (!*path) error_raise("INVALID_PARAMETER_VALUE.PATTERN", "'%s' is not an XPath.", text_excerpt(arena, text));
    return *path;
}

static void free_answer(void *slot) {
    xml_library()->xmlXPathFreeObject(*(xmlXPathObject **)slot);
}

/* The answer and its document last until the scratch arena is reset. NULL if an argument is empty. */
static xmlXPathObject *evaluate(const Call *call, uint32_t row, Arena *scratch) {
    const XmlLibrary *xml = xml_library();
    Text text = arg_text(call, 0, row), source = arg_text(call, 1, row);
    if (!text.length || !source.length) return NULL;
    xmlXPathCompExpr *path = (xmlXPathCompExpr *)arg_compiled(call, 1, row, compile_path);
    xmlDoc *document = xml_parse(scratch, text);
    if (!document)
        error_raise("MALFORMED_RECORD_IN_PARSING", "`%s` met text that is not XML, or that declares entities: %s",
                    call->expr->function->name, text_excerpt(call->arena, text));
    xmlXPathObject **slot = arena_new(scratch, xmlXPathObject *);
    arena_on_release(scratch, free_answer, slot);
    xmlXPathContext *context = xml->xmlXPathNewContext(document);
    if (!context) memory_raise_exhausted("XML");
    context->node = (xmlNode *)document;
    xmlXPathObject *answer = xml->xmlXPathCompiledEval(path, context);
    xml->xmlXPathFreeContext(context);
    if (answer && call->expr->type->id == TYPE_STRING) answer = xml->xmlXPathConvertString(answer);
    *slot = answer;
    xml_check_memory();
    if (!answer || (call->expr->type->id == TYPE_ARRAY && answer->type != XPATH_NODESET))
        error_raise("INVALID_PARAMETER_VALUE.PATTERN", "`%s` cannot evaluate the XPath '%s'.",
                    call->expr->function->name, text_excerpt(call->arena, source));
    return answer;
}

static const Vector *copied(Arena *arena, const xmlChar *text) {
    if (!text) return vector_nulls(arena, type_of(TYPE_STRING), 1);
    return expr_string(arena, type_of(TYPE_STRING), (const char *)text, strlen((const char *)text))->value;
}

/* As in the DOM, an element has no value of its own. */
static const xmlChar *node_value(const xmlNode *node) {
    if (node->type == XML_ATTRIBUTE_NODE) return node->children ? node->children->content : (const xmlChar *)"";
    bool has_content = node->type == XML_TEXT_NODE || node->type == XML_CDATA_SECTION_NODE ||
                       node->type == XML_COMMENT_NODE || node->type == XML_PI_NODE;
    return has_content ? node->content : NULL;
}

static void store_scalar(Arena *arena, Vector *result, uint32_t row, xmlXPathObject *answer) {
    const XmlLibrary *xml = xml_library();
    if (result->type->id == TYPE_STRING) {
        const char *text = arena_strdup(arena, (const char *)answer->stringval);
        ((String *)result->values)[row] = string_view(text, (uint32_t)strlen(text));
    } else if (result->type->id == TYPE_BOOLEAN) {
        store_int(result->values, row, 1, xml->xmlXPathCastToBoolean(answer) != 0);
    } else if (type_is_floating(result->type)) {
        vector_set_double(result, row, xml->xmlXPathCastToNumber(answer));
    } else {
        store_int(result->values, row, result->width,
                  saturate_double(xml->xmlXPathCastToNumber(answer), MAX(result->width, 4)));
    }
    xml_check_memory();
}

static const Vector *xpath_kernel(const Call *call) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    VectorBuilder *values = builder_create(call->arena, type_of(TYPE_STRING), 0);
    Arena *scratch = arena_create(call->arena);
    bool gives_nodes = result->type->id == TYPE_ARRAY;
    for (uint32_t row = 0; row < call->count; row++, arena_reset(scratch)) {
        xmlXPathObject *answer = call_skips(call, row) ? NULL : evaluate(call, row, scratch);
        if (!answer) {
            result_set_null(call, result, row);
        } else if (gives_nodes) {
            uint32_t count = answer->nodesetval ? (uint32_t)answer->nodesetval->nodeNr : 0;
            ((ListRef *)result->values)[row] = (ListRef){builder_count(values), count};
            for (uint32_t i = 0; i < count; i++)
                builder_append(values, copied(scratch, node_value(answer->nodesetval->nodeTab[i])), 0, 1);
        } else {
            store_scalar(call->arena, result, row, answer);
        }
    }
    arena_destroy(scratch);
    if (gives_nodes) result->children[0] = builder_finish(values);
    return result;
}

#define XPATH(type)                                                                                                    \
    "(xml STRING, path STRING) -> " type, FUNC_PARTIAL, .prepare = compiled_prepare, .kernel = xpath_kernel
#define ORDER "('<order id=\"7\"><kg>1.5</kg><kg>4</kg></order>', "

static const Function functions[] = {
    {"xpath", NULL, XPATH("ARRAY<STRING>"), .doc = "The text and attribute values that the path selects.",
     .examples = {{"xpath" ORDER "'//kg/text()')", "[1.5, 4]"}, {"xpath" ORDER "'order/@id')", "[7]"}}},
    {"xpath_string", NULL, XPATH("STRING"), .doc = "The text within the first node that the path selects.",
     .examples = {{"xpath_string" ORDER "'order/kg[last()]')", "4"}}},
    {"xpath_boolean", NULL, XPATH("BOOLEAN"), .doc = "Whether the path selects a node, or is a true condition.",
     .examples = {{"xpath_boolean" ORDER "'order[@id = 8]')", "false"}}},
    {"xpath_double", "xpath_number", XPATH("DOUBLE"), .doc = "The path's value as a number. NaN if it is none.",
     .examples = {{"xpath_double" ORDER "'sum(//kg)')", "5.5"}}},
    {"xpath_float", NULL, XPATH("FLOAT"), .doc = "As xpath_double, for a FLOAT.",
     .examples = {{"xpath_float" ORDER "'//kg')", "1.5"}}},
    {"xpath_long", NULL, XPATH("BIGINT"), .doc = "The whole part of the path's value. 0 if it is no number.",
     .examples = {{"xpath_long" ORDER "'sum(//kg)')", "5"}}},
    {"xpath_int", NULL, XPATH("INT"), .doc = "As xpath_long, for an INT.",
     .examples = {{"xpath_int" ORDER "'count(//kg)')", "2"}}},
    {"xpath_short", NULL, XPATH("SMALLINT"), .doc = "As xpath_long, for a SMALLINT.",
     .examples = {{"xpath_short" ORDER "'order/@id')", "7"}}},
};
FUNCTION_FAMILY(xml_path, "XML", functions);
