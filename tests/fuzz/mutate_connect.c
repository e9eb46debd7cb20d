/* Changes one field somewhere in the calls, and puts right the lengths of the messages around it. */
#include "calls.h"

enum { MOST_DEPTH = 200, ADDED_TEXT_BYTES = 16 };

/* A field, in a message of a known kind. */
typedef struct Site {
    WireField field;
    const ProtobufCMessageDescriptor *holder, *kind; /* NULL for the list of calls, and for what is no message. */
    const struct Site *outer;
} Site;
typedef LIST(const Site *) SiteList;

static bool read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && *at < end; shift += 7) {
        *value |= (uint64_t)(**at & 0x7f) << shift;
        if (*(*at)++ < 0x80) return true;
    }
    return false;
}

static void put_varint(Buffer *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) buffer_putc(out, (char)(value | 0x80));
    buffer_putc(out, (char)value);
}

bool wire_next(const uint8_t **at, const uint8_t *end, WireField *field) {
    field->start = *at;
    if (!read_varint(at, end, &field->tag)) return false;
    uint64_t kind = field->tag & 7, length = kind == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4, number = 0;
    if (kind == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED && !read_varint(at, end, &length)) return false;
    field->value = *at;
    if (kind == PROTOBUF_C_WIRE_TYPE_VARINT) length = read_varint(at, end, &number) ? 0 : UINT64_MAX;
    if (length > (uint64_t)(end - *at)) return false;
    field->end = *at += length;
    return true;
}

static const ProtobufCMessageDescriptor *kind_of_field(const ProtobufCMessageDescriptor *holder, uint64_t tag) {
    if ((tag & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) return NULL;
    if (!holder) return call_descriptor(tag >> 3);
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(holder, (unsigned)(tag >> 3));
    return field && field->type == PROTOBUF_C_TYPE_MESSAGE ? field->descriptor : NULL;
}

static void find_sites(Arena *arena, const Site *outer, const uint8_t *at, const uint8_t *end, int depth,
                       SiteList *sites) {
    for (WireField field; depth < MOST_DEPTH && wire_next(&at, end, &field);) {
        Site *site = arena_new(arena, Site);
        *site = (Site){field, outer ? outer->kind : NULL, .outer = outer};
        site->kind = kind_of_field(site->holder, field.tag);
        list_push(arena, sites, site);
        if (site->kind) find_sites(arena, site, field.value, field.end, depth + 1, sites);
    }
}

static void put_range(Buffer *out, const uint8_t *start, const uint8_t *end) {
    buffer_append(out, start, (size_t)(end - start));
}

static void put_field(Buffer *out, uint64_t tag, const Buffer *value) {
    put_varint(out, tag);
    if ((tag & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) put_varint(out, value->length);
    buffer_append(out, value->data, value->length);
}

static void put_edge_number(Mutation *mutation, Buffer *out) {
    static const int64_t edges[] = {-1, -2, 39, 255, 100000, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
    size_t pick = mutation_below(mutation, 2 * ARRAY_COUNT(edges));
    put_varint(out, pick < ARRAY_COUNT(edges) ? (uint64_t)edges[pick] : pick - ARRAY_COUNT(edges));
}

/* The value of some field of the donor that is a message of this kind, or for NULL one that is text. */
static void put_donated(Mutation *mutation, Buffer *out, SiteList donors, const ProtobufCMessageDescriptor *kind) {
    const Site *picked = NULL;
    size_t count = 0;
    list_each (site, donors)
        if ((*site)->kind == kind && ((*site)->field.tag & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED &&
            mutation_below(mutation, ++count) == 0)
            picked = *site;
    if (picked) put_range(out, picked->field.value, picked->field.end);
}

static void put_new_field(Mutation *mutation, Buffer *out, SiteList donors, const ProtobufCMessageDescriptor *holder) {
    if (!holder || !holder->n_fields) return;
    const ProtobufCFieldDescriptor *field = &holder->fields[mutation_below(mutation, holder->n_fields)];
    bool is_message = field->type == PROTOBUF_C_TYPE_MESSAGE;
    bool has_length = is_message || field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_BYTES;
    Buffer value = {out->arena};
    if (has_length)
        put_donated(mutation, &value, donors, is_message ? field->descriptor : NULL);
    else
        put_edge_number(mutation, &value);
    put_field(out, field->id << 3 | (has_length ? PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED : 0), &value);
}

static void put_changed_field(Mutation *mutation, Buffer *out, SiteList donors, const Site *site) {
    Buffer value = {out->arena};
    size_t length = (size_t)(site->field.end - site->field.value);
    bool has_length = (site->field.tag & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    if ((site->field.tag & 7) == PROTOBUF_C_WIRE_TYPE_VARINT) {
        put_edge_number(mutation, &value);
    } else if (site->kind || (has_length && (!length || mutation_below(mutation, 2)))) {
        put_donated(mutation, &value, donors, site->kind);
    } else {
        uint8_t *bytes = memcpy(buffer_reserve(&value, length + ADDED_TEXT_BYTES), site->field.value, length);
        size_t changed = LLVMFuzzerMutate(bytes, length, length + (has_length ? ADDED_TEXT_BYTES : 0));
        value.length = has_length ? changed : length;
    }
    put_field(out, site->field.tag, &value);
}

void mutate_connect(Mutation *mutation) {
    Arena *arena = mutation->out.arena;
    SiteList sites = {0}, donors = {0};
    find_sites(arena, NULL, mutation->bytes, mutation->bytes + mutation->length, 0, &sites);
    find_sites(arena, NULL, mutation->donor, mutation->donor + mutation->donor_length, 0, &donors);
    if (!sites.count) return;
    const Site *site = sites.items[mutation_below(mutation, sites.count)];

    Buffer changed = {arena};
    enum { DROP, DOUBLE, ADD_AFTER, CHANGE };
    size_t change = mutation_below(mutation, 2 * CHANGE);
    if (change == DOUBLE || change == ADD_AFTER) put_range(&changed, site->field.start, site->field.end);
    if (change == DOUBLE) put_range(&changed, site->field.start, site->field.end);
    if (change == ADD_AFTER) put_new_field(mutation, &changed, donors, site->holder);
    if (change >= CHANGE) put_changed_field(mutation, &changed, donors, site);

    for (; site->outer; site = site->outer) {
        Buffer value = {arena};
        put_range(&value, site->outer->field.value, site->field.start);
        buffer_append(&value, changed.data, changed.length);
        put_range(&value, site->field.end, site->outer->field.end);
        changed = (Buffer){arena};
        put_field(&changed, site->outer->field.tag, &value);
    }
    put_range(&mutation->out, mutation->bytes, site->field.start);
    buffer_append(&mutation->out, changed.data, changed.length);
    put_range(&mutation->out, site->field.end, mutation->bytes + mutation->length);
}
