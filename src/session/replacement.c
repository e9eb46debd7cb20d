#include "session/replacement.h"

#include "storage/commit_record.h"

#define NOTE_NAME "_miter_definition"

/* An entry gets a new revision whenever it is stored, so a note that outlives its purpose never applies again. */
static const char *note_header(Arena *arena, const StoreEntry *entry) {
    return arena_printf(arena, "miter definition 1 %s.%s %s\n", entry->database, entry->name,
                        entry->revision ? entry->revision : "");
}

void replacement_add(const StagedWrite *write, Traces *traces, const StoreEntry *old, const char *definition) {
    Arena *arena = write->query->arena;
    /* An empty note tells readers to look for a commit that has yet to put the real one there. */
    traces_make_mark(traces, path_join(arena, write->folder, NOTE_NAME));
    const char *text = arena_printf(arena, "%s%s", note_header(arena, old), definition);
    StagedFile *note = commit_create_file(write->commit, arena);
    staged_file_write(note, text, strlen(text));
    staged_file_close(note);
    commit_add(write->commit, note, NOTE_NAME);
}

static void remove_note(void *folder, const Query *query, Arena *arena) {
    fs_remove_file(query, arena, path_join(arena, folder, NOTE_NAME));
}

void replacement_forget(const Query *query, const char *folder) {
    fs_insist(query->settings, true, folder, remove_note, (void *)folder, NULL);
}

const char *replacement_find(Query *query, const char *folder, const StoreEntry *entry) {
    Arena *arena = query->arena;
    const char *path = path_join(arena, folder, NOTE_NAME), *text = NULL;
    if (!fs_read(query, arena, path).data) return NULL;
    const CommitRecord *unfinished = record_settle(query, arena, folder);
    for (uint32_t i = 0; unfinished && i < unfinished->steps.count; i++) {
        const CommitStep *step = &unfinished->steps.items[i];
        if (strcmp(step->path, NOTE_NAME) != 0) continue;
        const char *staging = path_join(arena, folder, unfinished->staging_name);
        text = fs_read(query, arena, staged_path(arena, staging, step->number)).data;
    }
    if (!text) text = fs_read(query, arena, path).data;
    const char *header = note_header(arena, entry);
    return text && strncmp(text, header, strlen(header)) == 0 ? text + strlen(header) : NULL;
}
