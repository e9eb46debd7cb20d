/* The tables are constant and searched in place. A lookup takes a few microseconds, and start-up builds nothing. */
#include <ctype.h>

#include "func/family.h"

enum { FUNCTION_NAME_BYTES = 64 };

#define FAMILY(name) extern const FunctionFamily name##_family;
#include "func/families.def"
#undef FAMILY

static const FunctionFamily *const families[] = {
#define FAMILY(name) &name##_family,
#include "func/families.def"
#undef FAMILY
    NULL};

const FunctionFamily *func_family_at(uint32_t index) {
    return index < ARRAY_COUNT(families) ? families[index] : NULL;
}

const Function *func_at(uint32_t index) {
    for (const FunctionFamily *const *family = families; *family; family++) {
        if (index < (*family)->count) return &(*family)->functions[index];
        index -= (*family)->count;
    }
    return NULL;
}

static bool has_word(const char *words, const char *word, size_t length) {
    for (const char *found = strstr(words, word); found; found = strstr(found + 1, word))
        if ((found == words || found[-1] == ' ') && (!found[length] || found[length] == ' ')) return true;
    return false;
}

const Function *func_find(const char *name) {
    char lower[FUNCTION_NAME_BYTES];
    size_t length = strlen(name);
    if (length == 0 || length >= sizeof lower || strchr(name, ' ')) return NULL;
    for (size_t i = 0; i <= length; i++) lower[i] = (char)tolower((unsigned char)name[i]);
    for (const FunctionFamily *const *family = families; *family; family++) {
        for (uint32_t i = 0; i < (*family)->count; i++) {
            const Function *function = &(*family)->functions[i];
            if (function->name[0] == lower[0] && strcmp(function->name, lower) == 0) return function;
            if (function->aliases && has_word(function->aliases, lower, length)) return function;
        }
    }
    return NULL;
}

NameList func_names(Arena *arena) {
    NameList names = {0};
    const Function *function = NULL;
    for (uint32_t i = 0; (function = func_at(i)); i++) {
        if (function->flags & (FUNC_INTERNAL | FUNC_OPERATOR)) continue;
        list_push(arena, &names, function->name);
        for (const char *alias = function->aliases; alias && *alias; alias += strspn(alias, " ")) {
            list_push(arena, &names, arena_strndup(arena, alias, strcspn(alias, " ")));
            alias += strcspn(alias, " ");
        }
    }
    return names;
}
