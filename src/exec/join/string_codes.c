#include "exec/join/string_codes.h"

#include "vector/gather.h"

enum { MOST_DISTINCT = BATCH_MAX_ROWS, SLOT_COUNT = 2 * MOST_DISTINCT };

struct StringCodes {
    Arena *arena;
    LIST(String) strings;
    const Vector *entries;
    uint16_t slots[SLOT_COUNT]; /* 1 more than a code. */
};

static StringCodes *codes_new(Arena *parent) {
    Arena *arena = arena_create(parent);
    StringCodes *codes = arena_new(arena, StringCodes);
    codes->arena = arena;
    return codes;
}

/* The string's slot, or the empty one where it belongs. */
static size_t slot_of(const StringCodes *codes, const String *string) {
    size_t slot = string_hash(string) % SLOT_COUNT;
    while (codes->slots[slot] && !string_equal(&codes->strings.items[codes->slots[slot] - 1], string))
        slot = (slot + 1) % SLOT_COUNT;
    return slot;
}

/* False if that makes too many. */
static bool add_strings(StringCodes *codes, const String *strings, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        size_t slot = slot_of(codes, strings + i);
        if (codes->slots[slot]) continue;
        if (codes->strings.count == MOST_DISTINCT) return false;
        list_push(codes->arena, &codes->strings,
                  string_copy(codes->arena, string_bytes(strings + i), strings[i].length));
        codes->slots[slot] = (uint16_t)codes->strings.count;
    }
    return true;
}

static const Vector *values_of(const Vector *strings) {
    return strings->form == VECTOR_FLAT ? strings : strings->entries;
}

typedef struct Census {
    const PageStore *store;
    PageList pages;
    IndexList starts;
    uint32_t column;
    Arena *arena;
    StringCodes **found; /* Per worker. */
} Census;

static bool count_run(void *argument, Worker *worker, uint32_t run) {
    const Census *census = argument;
    StringCodes **found = &census->found[worker->index];
    if (!*found) *found = codes_new(census->arena);
    for (uint32_t page = census->starts.items[run]; page < census->starts.items[run + 1]; page++) {
        const Batch *rows = page_store_read_coded(census->store, worker->scratch, census->pages.items[page]);
        const Vector *strings = values_of(rows->columns[census->column]);
        if (!add_strings(*found, strings->values, strings->count)) return false;
    }
    return true;
}

const StringCodes *string_codes_create(Crew crew, Arena *parent, const PageStore *store, PageList pages,
                                       uint32_t column) {
    Arena *arena = arena_create(parent);
    const Vector *first = page_store_read_coded(store, arena, pages.items[0])->columns[column];
    Census census = {store,  pages, pages_cut(arena, pages, SPAN_ROWS),
                     column, arena, arena_zeros(arena, StringCodes *, crew.exec->worker_count)};
    bool are_few = first->form != VECTOR_FLAT && crew_run(crew, census.starts.count - 1, count_run, &census);
    StringCodes *codes = are_few ? codes_new(parent) : NULL;
    for (uint32_t i = 0; are_few && i < crew.exec->worker_count; i++)
        if (census.found[i])
            are_few = add_strings(codes, census.found[i]->strings.items, census.found[i]->strings.count);
    if (are_few) {
        Vector *entries = vector_wrap(codes->arena, first->type, codes->strings.count, codes->strings.items, NULL);
        entries->dictionary_id = vector_next_dictionary_id();
        codes->entries = entries;
    }
    arena_destroy(arena);
    return are_few ? codes : NULL;
}

void string_codes_find(const StringCodes *codes, Arena *scratch, const Vector *strings, uint32_t *out) {
    const Vector *flat = values_of(strings);
    uint32_t *found = flat == strings ? out : arena_array(scratch, uint32_t, flat->count);
    for (uint32_t i = 0; i < flat->count; i++)
        found[i] = codes->slots[slot_of(codes, (const String *)flat->values + i)] - 1U;
    if (flat != strings) values_look_up(out, found, flat->count, sizeof *out, strings->indices, strings->count);
}

const Vector *string_codes_entries(const StringCodes *codes) {
    return codes->entries;
}
