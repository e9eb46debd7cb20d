/* Atomic changes to the files under a folder. docs/formats.md gives the record's format.
 *
 * A writer fills a hidden staging folder of its own. To commit it takes the folder's lock and publishes one record of
 * the files to add and remove: that is the commit point. It then moves the files and deletes the record. Whoever meets
 * a record, reader or writer, waits for the lock and carries out what is left of it; a reader that may not write
 * reads as if it had. */
#pragma once

#include "storage/file_system.h"

typedef struct Commit Commit;

/* Makes the folder if need be, and clears what dead writers left in it. Unless it is published, nothing of the commit
 * outlives the arena. */
Commit *commit_begin(Query *query, Arena *arena, const char *folder);

/* A file in the staging folder. */
typedef struct StagedFile StagedFile;

/* Thread-safe; the file itself is for one thread at a time. The arena must last until the commit is published. */
StagedFile *commit_create_file(Commit *commit, Arena *arena);
void staged_file_write(StagedFile *file, const void *bytes, size_t length);
void staged_file_close(StagedFile *file);

/* Other processes can write a commit's files. Each joins by the staging folder, creates files, flushes, and hands back
 * their numbers, which no other attempt at the same work has. Files that are never added vanish with the rest. */
const char *commit_staging(const Commit *commit);
Commit *commit_join(Query *query, Arena *arena, const char *staging);
/* Returns when the files that were closed are durable. */
void commit_flush(Commit *commit);
uint64_t staged_file_number(const StagedFile *file);
StagedFile *commit_adopt(Commit *commit, uint64_t number);

/* Takes the folder's lock and holds it until the arena goes, so that what the caller lists next stays true. */
void commit_lock(Commit *commit);
/* `relative_path` is where the closed file will lie under the folder. */
void commit_add(Commit *commit, const StagedFile *file, const char *relative_path);
/* Takes back the files that were added under a folder. */
void commit_withdraw(Commit *commit, const char *relative_folder);
/* All that a folder holds, and unless keep_folders the folders that this leaves empty. "" is the commit's own
 * folder, which stays. Needs the lock. */
void commit_remove(Commit *commit, const char *relative_path, bool keep_folders);
/* Needs the lock. An error means that nothing has changed, unless it is ERROR_WRITE_NOT_FINISHED. */
void commit_publish(Commit *commit);

/* The commit point has passed, or on a store may have. The next reader or writer does the rest. */
#define ERROR_WRITE_NOT_FINISHED "WRITE_NOT_FINISHED"
