/* Globs, a name at a time, so that only folders that can match are listed. */
#include <fnmatch.h>
#include <stdlib.h>

#include "storage/file_system.h"

/* Nested and repeated braces multiply. */
enum { MAX_ALTERNATIVES = 10000 };

/* The next comma or closing brace of the group that `at` lies in, or NULL. */
static const char *end_of_alternative(const char *at) {
    for (int depth = 0; *at; at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (depth == 0 && (*at == ',' || *at == '}'))
            return at;
        else
            depth += (*at == '{') - (*at == '}');
    }
    return NULL;
}

static void expand_braces(Arena *arena, const char *pattern, NameList *patterns) {
    error_check_stack();
    const char *open = pattern;
    while (*open && *open != '{') open += open[0] == '\\' && open[1] ? 2 : 1;
    const char *close = *open ? end_of_alternative(open + 1) : NULL;
    while (close && *close == ',') close = end_of_alternative(close + 1);
    if (!close) {
        if (patterns->count == MAX_ALTERNATIVES)
            error_raise("INVALID_LOCATION", "A glob may have at most %d alternatives.", MAX_ALTERNATIVES);
        list_push(arena, patterns, pattern);
        return;
    }
    for (const char *start = open + 1, *end; start <= close; start = end + 1) {
        end = end_of_alternative(start);
        expand_braces(
            arena,
            arena_printf(arena, "%.*s%.*s%s", (int)(open - pattern), pattern, (int)(end - start), start, close + 1),
            patterns);
    }
}

static const char *join(Arena *arena, const char *folder, const char *name) {
    return *folder ? path_join(arena, folder, name) : name;
}

static bool add_if_exists(const Query *query, Arena *arena, const char *path, FolderEntryList *found) {
    FileStatus *status = arena_new(arena, FileStatus);
    if (!fs_stat(query, arena, path, status)) return false;
    list_push(arena, found, {path, status->identity, status->is_folder, .status = status->version ? status : NULL});
    return true;
}

static FolderEntryList match_name(const Query *query, Arena *arena, FolderEntryList parents, const char *name) {
    NameList folders = {0}, listed = {0};
    list_each (parent, parents) {
        if (!parent->is_folder) continue;
        list_push(arena, &folders, parent->name);
        list_push(arena, &listed, *parent->name ? parent->name : ".");
    }
    const FolderContent *contents = fs_list_all(query, arena, listed);
    FolderEntryList matches = {0};
    for (uint32_t i = 0; i < folders.count; i++) {
        list_each (entry, contents[i].entries) {
            if (fnmatch(name, entry->name, FNM_PERIOD) != 0) continue;
            list_push(arena, &matches, *entry);
            matches.items[matches.count - 1].name = join(arena, folders.items[i], entry->name);
        }
    }
    return matches;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const FolderEntry *)a)->name, ((const FolderEntry *)b)->name);
}

static void add_matches(const Query *query, Arena *arena, const char *pattern, FolderEntryList *found) {
    size_t root = path_is_remote(pattern) ? (size_t)(path_in_store(pattern) - pattern) : pattern[0] == '/';
    FolderEntryList matches = {0};
    list_push(arena, &matches, {arena_strndup(arena, pattern, root), .is_folder = true});
    char *rest = arena_strdup(arena, pattern + root);
    bool are_listed = false;
    for (const char *name; (name = strsep(&rest, "/"));) {
        if (!*name) continue;
        are_listed = strpbrk(name, "*?[\\");
        if (are_listed)
            matches = match_name(query, arena, matches, name);
        else
            list_each (match, matches) *match = (FolderEntry){join(arena, match->name, name), .is_folder = true};
    }
    if (matches.count) qsort(matches.items, matches.count, sizeof *matches.items, compare_names);
    list_each (match, matches) {
        if (are_listed && !match->is_link)
            list_push(arena, found, *match);
        else
            add_if_exists(query, arena, match->name, found);
    }
}

FolderEntryList fs_expand(const Query *query, Arena *arena, const char *pattern) {
    FolderEntryList found = {0};
    if (add_if_exists(query, arena, pattern, &found) || !strpbrk(pattern, "*?[{\\")) return found;
    NameList patterns = {0};
    expand_braces(arena, pattern, &patterns);
    list_each (alternative, patterns) add_matches(query, arena, *alternative, &found);
    return found;
}
