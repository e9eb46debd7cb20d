#include "session/views.h"

#include <pthread.h>
#include <strings.h>

/* Each view has an arena of its own, which holds its definition. */
typedef struct View {
    Arena *arena;
    const char *name;
    Definition *definition;
    struct View *next;
} View;

/* Nothing is allocated under it, since that may raise. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void release_definition(void *slot) {
    Definition *definition = *(Definition **)slot;
    if (definition && --definition->references == 0) arena_destroy(definition->arena);
}

static Definition **new_slot(Arena *holder) {
    Definition **slot = arena_new(holder, Definition *);
    arena_on_release(holder, release_definition, slot);
    return slot;
}

Definition *definition_create(Arena *holder) {
    Definition **slot = new_slot(holder);
    Arena *arena = arena_create(NULL);
    *slot = arena_new(arena, Definition);
    **slot = (Definition){.references = 1, .arena = arena};
    return *slot;
}

void definition_hold(Arena *holder, Definition *definition) {
    *new_slot(holder) = definition;
    definition->references++;
}

/* The link to the first view that does not come before the name. */
static View **find_link(const ViewSet *views, const char *name, bool *found) {
    View **link = (View **)&views->first;
    while (*link && strcasecmp((*link)->name, name) < 0) link = &(*link)->next;
    *found = *link && strcasecmp((*link)->name, name) == 0;
    return link;
}

Definition *views_find(const ViewSet *views, Arena *holder, const char *name) {
    Definition **slot = new_slot(holder);
    bool found = false;
    pthread_mutex_lock(&lock);
    View **link = find_link(views, name, &found);
    if (found) {
        *slot = (*link)->definition;
        (*slot)->references++;
    }
    pthread_mutex_unlock(&lock);
    return *slot;
}

static void fill_view(void *argument) {
    View *view = argument;
    view->name = arena_strdup(view->arena, view->name);
    definition_hold(view->arena, view->definition);
}

bool views_put(ViewSet *views, const char *name, Definition *definition, bool replace) {
    Arena *arena = arena_create(NULL);
    View *view = arena_new(arena, View);
    *view = (View){arena, name, definition};
    Error error;
    if (!error_catch(fill_view, view, &error)) {
        arena_destroy(arena);
        error_rethrow(&error);
    }

    bool found = false;
    pthread_mutex_lock(&lock);
    View **link = find_link(views, name, &found), *unwanted = view;
    if (!found || replace) {
        unwanted = found ? *link : NULL;
        view->next = found ? (*link)->next : *link;
        *link = view;
    }
    pthread_mutex_unlock(&lock);
    if (unwanted) arena_destroy(unwanted->arena);
    return !found || replace;
}

bool views_drop(ViewSet *views, const char *name) {
    bool found = false;
    pthread_mutex_lock(&lock);
    View **link = find_link(views, name, &found), *view = *link;
    if (found) *link = view->next;
    pthread_mutex_unlock(&lock);
    if (found) arena_destroy(view->arena);
    return found;
}

void views_clear(ViewSet *views) {
    while (views->first) views_drop(views, views->first->name);
}

NameList views_names(const ViewSet *views, Arena *arena) {
    char *text = NULL;
    size_t room = 0, needed = 0;
    do {
        room = needed;
        text = arena_alloc(arena, room + 1);
        needed = 0;
        pthread_mutex_lock(&lock);
        for (const View *view = views->first; view; view = view->next) {
            size_t bytes = strlen(view->name) + 1;
            if (needed + bytes <= room) memcpy(text + needed, view->name, bytes);
            needed += bytes;
        }
        pthread_mutex_unlock(&lock);
    } while (needed > room);
    NameList names = {0};
    for (const char *name = text; name < text + needed; name += strlen(name) + 1) list_push(arena, &names, name);
    return names;
}
