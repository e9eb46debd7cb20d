/* Builds a column of any type from its leaves.
 *
 * A node has one slot for each entry of its first leaf that starts a value at the node's depth, even if that entry only
 * says that an outer list is empty. Such slots are gaps that no list covers. So leaves need no compaction, siblings
 * line up, and each node hands its parent one pair of levels per slot:
 *     rows [1, 2], [], [3]  =>  slots 1 2 gap 3, lists (0, 2) (2, 0) (3, 1)
 * Outside lists, slots are rows, and only the wanted ones are read. */
#include "base/error.h"
#include "format/parquet_convert.h"
#include "format/parquet_leaf.h"

typedef struct Node {
    const Type *type;
    const ParquetShape *shape; /* NULL if the file lacks this field. */
    Leaf *leaf;
    uint32_t child_count; /* The type's fields, and one more if the file has none of a struct's. */
    struct Node *children;
} Node;

struct ParquetReader {
    const Type *type;
    bool case_sensitive;
    Arena *tree_arena;
    const ParquetFile *file;
    Node root;
    bool missing;
};

ParquetReader *parquet_reader_create(Arena *arena, const Type *type, bool case_sensitive) {
    ParquetReader *reader = arena_new(arena, ParquetReader);
    reader->type = type;
    reader->case_sensitive = case_sensitive;
    if (type_is_nested(type))
        reader->tree_arena = arena_create(arena);
    else
        reader->root = (Node){.type = type, .leaf = leaf_create(arena, type)};
    return reader;
}

/* The cheapest way to learn where a struct is NULL: its first leaf. */
static Node build_witness(ParquetReader *reader, const ParquetShape *shape) {
    Node node = {shape->type, shape};
    if (!type_is_nested(shape->type)) {
        if (parquet_unreadable(shape->node)) node.type = type_of(TYPE_NULL);
        node.leaf = leaf_create(reader->tree_arena, node.type);
        return node;
    }
    node.child_count = shape->type->fields.count;
    node.children = arena_array(reader->tree_arena, Node, node.child_count);
    node.children[0] = build_witness(reader, &shape->children[0]);
    for (uint32_t i = 1; i < node.child_count; i++) node.children[i] = (Node){shape->children[i].type};
    return node;
}

static Node build_node(ParquetReader *reader, const ParquetShape *shape, const Type *type) {
    Node node = {type, shape};
    if (!type_is_nested(shape->type)) {
        node.leaf = leaf_create(reader->tree_arena, type_is_nested(type) ? shape->type : type);
        return node;
    }
    node.child_count = type->fields.count;
    node.children = arena_array(reader->tree_arena, Node, node.child_count + 1);
    bool any_stored = false;
    for (uint32_t i = 0; i < type->fields.count; i++) {
        const Field *field = &type->fields.items[i];
        int child = (int)i;
        if (type->id == TYPE_STRUCT)
            child = parquet_match_name(reader->file, shape->type->fields, field->name, reader->case_sensitive);
        node.children[i] =
            child == PARQUET_NO_FIELD ? (Node){field->type} : build_node(reader, &shape->children[child], field->type);
        any_stored |= child != PARQUET_NO_FIELD;
    }
    if (!any_stored) node.children[node.child_count++] = build_witness(reader, &shape->children[0]);
    return node;
}

static void start_node(Node *node, const ByteSource *source, const ParquetRowGroup *group) {
    if (node->leaf) leaf_start(node->leaf, source, node->shape, &group->chunks[node->shape->node->first_leaf]);
    for (uint32_t i = 0; i < node->child_count; i++) start_node(&node->children[i], source, group);
}

void parquet_reader_start(ParquetReader *reader, const ParquetFile *file, const ByteSource *source, uint32_t row_group,
                          int field) {
    reader->file = file;
    reader->missing = field == PARQUET_NO_FIELD || file->shapes[field].type->id == TYPE_NULL;
    if (reader->missing) return;
    const ParquetShape *shape = &file->shapes[field];
    if (reader->tree_arena && reader->root.shape != shape) {
        arena_reset(reader->tree_arena);
        reader->root = build_node(reader, shape, reader->type);
    }
    reader->root.shape = shape;
    start_node(&reader->root, source, &file->row_groups[row_group]);
}

static Entries read_node(const ParquetReader *reader, const Node *node, Arena *scratch, ParquetRows wanted);

static bool is_struct_of_rows(const Node *node) {
    return node->type->id == TYPE_STRUCT && node->shape->repetition_level == 0;
}

/* Sets vector->children, and gives the levels of the first that the file has. */
static Entries read_children(const ParquetReader *reader, const Node *node, Arena *scratch, ParquetRows wanted,
                             const Vector **children) {
    Entries first = {0};
    for (uint32_t i = 0; i < node->child_count; i++) {
        if (!node->children[i].shape) continue;
        Entries child = read_node(reader, &node->children[i], scratch, wanted);
        if (!first.vector) first = child;
        if (child.vector->count != first.vector->count)
            parquet_fail(reader->file->path, "The fields within `%s` have different numbers of values.",
                         node->shape->node->name);
        bool stays_coded = child.vector->form == VECTOR_DICTIONARY && is_struct_of_rows(node);
        children[i] = stays_coded ? child.vector : vector_flat(scratch, child.vector);
    }
    ASSERT(first.vector);
    for (uint32_t i = 0; i < node->child_count; i++)
        if (!node->children[i].shape) children[i] = vector_nulls(scratch, node->children[i].type, first.vector->count);
    return first;
}

static uint8_t *nulls_below(Arena *scratch, const uint8_t *definitions, uint8_t level, uint32_t count) {
    if (!definitions) return NULL;
    uint8_t *nulls = arena_alloc(scratch, count), any = 0;
    for (uint32_t i = 0; i < count; i++) any |= nulls[i] = definitions[i] < level;
    return any ? nulls : NULL;
}

/* Groups the slots of a list's elements into the list's own, and gives their levels. */
static Entries group_elements(const Node *node, Arena *scratch, Entries elements) {
    uint32_t element_count = elements.vector->count, count = 0;
    uint32_t *starts = arena_array(scratch, uint32_t, element_count + 1);
    uint8_t repetition_level = node->shape->repetition_level, element_level = node->shape->element_level;
    for (uint32_t i = 0; i < element_count; i++) {
        starts[count] = i;
        count += elements.repetitions[i] <= repetition_level;
    }
    starts[count] = element_count;

    Vector *lists = vector_new(scratch, node->type, count);
    uint8_t *definitions = arena_alloc(scratch, count), *repetitions = arena_alloc(scratch, count);
    for (uint32_t i = 0; i < count; i++) {
        definitions[i] = elements.definitions ? elements.definitions[starts[i]] : element_level;
        repetitions[i] = elements.repetitions[starts[i]];
        uint32_t length = definitions[i] < element_level ? 0 : starts[i + 1] - starts[i];
        ((ListRef *)lists->values)[i] = (ListRef){starts[i], length};
    }
    return (Entries){lists, definitions, repetitions};
}

/* An outermost list is read for the whole span. This keeps the wanted rows, in place. */
static void keep_rows(Entries lists, ParquetRows wanted) {
    ListRef *refs = lists.vector->values;
    uint8_t *definitions = (uint8_t *)lists.definitions;
    for (uint32_t i = 0; i < wanted.count; i++) {
        refs[i] = refs[wanted.rows[i]];
        definitions[i] = definitions[wanted.rows[i]];
    }
    ((Vector *)lists.vector)->count = wanted.count;
}

static Entries read_leaf(const Node *node, Arena *scratch, ParquetRows wanted) {
    Entries entries = node->shape->repetition_level > 0
                          ? leaf_read_repeated(node->leaf, scratch, wanted.first, wanted.span)
                          : leaf_read(node->leaf, scratch, wanted, true);
    /* A leaf of the null type stands for a value of any type. */
    if (type_is_nested(node->type)) entries.vector = vector_nulls(scratch, node->type, entries.vector->count);
    return entries;
}

static Entries read_node(const ParquetReader *reader, const Node *node, Arena *scratch, ParquetRows wanted) {
    if (node->leaf) return read_leaf(node, scratch, wanted);
    const Vector **children = arena_array(scratch, const Vector *, node->child_count);
    Entries entries = read_children(reader, node, scratch, wanted, children);
    if (node->type->id == TYPE_STRUCT) {
        entries.vector = vector_new(scratch, node->type, entries.vector->count);
    } else {
        entries = group_elements(node, scratch, entries);
        if (node->shape->repetition_level == 0 && wanted.rows) keep_rows(entries, wanted);
    }
    Vector *vector = (Vector *)entries.vector;
    vector->children = children;
    vector->nulls = nulls_below(scratch, entries.definitions, node->shape->definition_level, vector->count);
    /* Taking a field then keeps its dictionary, and whoever wants the whole struct flattens it. */
    if (is_struct_of_rows(node)) entries.vector = vector_select(scratch, vector, rows_identity(), vector->count);
    return entries;
}

const Vector *parquet_read(ParquetReader *reader, Arena *scratch, ParquetRows wanted) {
    if (reader->missing) return vector_constant(scratch, vector_nulls(scratch, reader->type, 1), 0, wanted.count);
    if (reader->root.leaf) return leaf_read(reader->root.leaf, scratch, wanted, false).vector;
    return read_node(reader, &reader->root, scratch, wanted).vector;
}
