#include "session/traces.h"

typedef struct Trace {
    const char *path;
    bool is_folder;
} Trace;

struct Traces {
    const Query *query;
    Arena *arena;
    LIST(Trace) made;
};

static void remove_newest_first(void *argument, const Query *query, Arena *arena) {
    const Traces *traces = argument;
    for (uint32_t i = traces->made.count; i-- > 0;)
        (traces->made.items[i].is_folder ? fs_remove_folder : fs_remove_file)(query, arena, traces->made.items[i].path);
}

static bool take_back(Traces *traces) {
    bool ok = !traces->made.count ||
              fs_insist(traces->query->settings, true, traces->made.items[0].path, remove_newest_first, traces, NULL);
    traces->made.count = 0;
    return ok;
}

static void release(void *traces) {
    take_back(traces);
}

Traces *traces_create(const Query *query, Arena *arena) {
    Traces *traces = arena_new(arena, Traces);
    *traces = (Traces){query, arena};
    arena_on_release(arena, release, traces);
    return traces;
}

static void note_missing_folders(Traces *traces, const char *path) {
    if (fs_exists(traces->query, traces->arena, path)) return;
    const char *parent = path_parent(traces->arena, path);
    if (strlen(parent) < strlen(path)) note_missing_folders(traces, parent);
    list_push(traces->arena, &traces->made, {path, true});
}

typedef struct Making {
    Traces *traces;
    NameList paths;
    uint32_t done;
} Making;

static void make_folders(void *argument) {
    for (Making *making = argument; making->done < making->paths.count; making->done++) {
        note_missing_folders(making->traces, making->paths.items[making->done]);
        fs_make_folder(making->traces->query, making->traces->arena, making->paths.items[making->done]);
    }
}

void traces_make_folders(Traces *traces, NameList paths) {
    Making making = {traces, paths};
    Error error;
    if (error_catch(make_folders, &making, &error)) return;
    if (take_back(traces) || making.done == 0) error_rethrow(&error);
    error_raise(ERROR_HALF_DONE, "Some of the folders up to %s were made, and remain. %s", paths.items[making.done - 1],
                error.message);
}

void traces_make_mark(Traces *traces, const char *path) {
    if (fs_exists(traces->query, traces->arena, path)) return;
    list_push(traces->arena, &traces->made, {path, false});
    fs_write(traces->query, traces->arena, path, "", 0);
    fs_sync(path_parent(traces->arena, path));
}

void traces_keep(Traces *traces) {
    traces->made.count = 0;
}
