#include "base/names.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/buffer.h"

enum { MAX_SUGGESTIONS = 5, MAX_COMPARED_BYTES = 128 };

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void names_sort(NameList names) {
    if (names.count) qsort(names.items, names.count, sizeof *names.items, compare_names);
}

static bool same_letter(char a, char b) {
    return tolower((uint8_t)a) == tolower((uint8_t)b);
}

uint32_t names_distance(const char *a, const char *b) {
    uint32_t a_length = strnlen(a, MAX_COMPARED_BYTES), b_length = strnlen(b, MAX_COMPARED_BYTES);
    uint32_t rows[3][MAX_COMPARED_BYTES + 1];
    for (uint32_t i = 0; i <= a_length; i++) {
        uint32_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (uint32_t j = 0; j <= b_length; j++) {
            row[j] = i + j;
            if (i == 0 || j == 0) continue;
            row[j] = MIN(above[j - 1] + !same_letter(a[i - 1], b[j - 1]), MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

bool name_is_near(const char *name, const char *meant) {
    size_t length = strlen(name);
    return length > 1 && names_distance(name, meant) <= MIN(MAX(length / 3, 1), 4);
}

const char *names_hint(Arena *arena, NameList candidates, const char *name) {
    const char *nearest = NULL;
    list_each (candidate, candidates)
        if (strcmp(*candidate, name) != 0 && name_is_near(name, *candidate) &&
            (!nearest || names_distance(name, *candidate) < names_distance(name, nearest)))
            nearest = *candidate;
    return nearest ? arena_printf(arena, " Did you mean `%s`?", nearest) : "";
}

typedef struct Suggestion {
    const char *name;
    uint32_t distance;
} Suggestion;

static int compare_suggestions(const void *a, const void *b) {
    const Suggestion *first = a, *second = b;
    if (first->distance != second->distance) return COMPARE(first->distance, second->distance);
    return strcmp(first->name, second->name);
}

const char *names_suggest(Arena *arena, NameList candidates, const char *name) {
    Suggestion *ranked = arena_array(arena, Suggestion, candidates.count);
    for (uint32_t i = 0; i < candidates.count; i++)
        ranked[i] = (Suggestion){candidates.items[i], names_distance(candidates.items[i], name)};
    qsort(ranked, candidates.count, sizeof *ranked, compare_suggestions);
    Buffer out = {arena};
    for (uint32_t i = 0; i < MIN(candidates.count, MAX_SUGGESTIONS); i++)
        buffer_printf(&out, "%s%s", i ? ", " : "", ranked[i].name);
    return arena_printf(arena, "[%s]", buffer_text(&out));
}
