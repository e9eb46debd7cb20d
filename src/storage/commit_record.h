/* The record of a commit: its steps, how they are stored, and how they are carried out. docs/formats.md gives the
 * format. */
#pragma once

#include "storage/file_system.h"

#define COMMIT_RECORD_NAME "_miter_commit"
/* On a store, each commit rewrites this file, so that a reader sees from one listing whether there has been one. */
#define COMMIT_STAMP_NAME "_miter_version"
#define STAGING_PREFIX ".miter-staging-"

typedef enum StepKind { STEP_ADD = 'A', STEP_REMOVE_FILE = 'F', STEP_REMOVE_FOLDER = 'D' } StepKind;

typedef struct CommitStep {
    StepKind kind;
    const char *path; /* Relative to the folder. */
    uint64_t number;  /* Of the staged file. */
} CommitStep;

typedef struct CommitRecord {
    const char *folder, *staging_name;
    LIST(CommitStep) steps;
} CommitRecord;

/* The dot keeps a staged file out of other engines' globs. */
const char *staged_path(Arena *arena, const char *staging, uint64_t number);

Buffer record_encode(Arena *arena, const CommitRecord *record);
/* NULL if the folder has none. */
const CommitRecord *record_read(const Query *query, Arena *arena, const char *folder);
/* The folders above the paths of its steps, each once. */
NameList record_touched_folders(Arena *arena, const CommitRecord *record);
/* Does what is left of the steps, and deletes the record. */
void record_apply(const Query *query, Arena *arena, const CommitRecord *record, FolderLock *lock);
/* Changes a listing of any folder to what it will be once the record is applied. */
void record_overlay(Arena *arena, const CommitRecord *record, const char *folder, FolderContent *content);

/* For readers. Returns NULL when the folder holds no record, after waiting for its writer or finishing a dead one's
 * work. Returns the record if that work cannot be done, as without write access. */
const CommitRecord *record_settle(const Query *query, Arena *arena, const char *folder);
/* The same for a folder above those that the user named, which is passed over if access to it is denied. */
const CommitRecord *record_settle_above(const Query *query, Arena *arena, const char *folder);
