/* The record of what statements did, for the profile page and the progress bar. One history serves the process.
 * It is held outside the memory budget and has bounds of its own. Recording never fails a statement. */
#pragma once

#include "base/buffer.h"
#include "base/query.h"

typedef struct Profile Profile;

/* From now on statements are recorded, and the latest are kept. */
void profiles_keep(void);
bool profiles_are_kept(void);

/* Sets query->profile, if statements are kept or a progress bar is drawn. */
void profile_begin(Query *query, bool allows_bar);
/* The first text of each kind counts. Secrets are taken out. Accepts a NULL profile. */
void profile_set_label(Profile *profile, const char *label);
void profile_set_text(Profile *profile, const char *text, size_t length);
bool profile_needs_text(const Profile *profile);
/* `error` is NULL after success. A statement that is minor, or has no text, is forgotten unless it ran a plan or took
 * long. Does nothing if the query has no profile. */
void profile_end(Query *query, const Error *error, bool is_minor);

/* That of the query, or of one that waits for it; or NULL. */
Profile *profile_of(const Query *query);
/* A number for an operator, from 1. */
uint32_t profile_new_id(Profile *profile);
/* A thread worked for the operator between two times of clock_nanos. Thread-safe. */
void profile_add_span(Profile *profile, uint32_t thread, uint32_t id, int64_t start_nanos, int64_t end_nanos);
void profile_set_progress(Profile *profile, double fraction);
/* Whether somebody has asked for the statement since the last call. */
bool profile_take_interest(Profile *profile);

/* One plan that a statement runs. */
typedef struct ProfileRun {
    const char *json; /* An object. */
    bool is_over;     /* Otherwise the next one takes its place. */
    uint64_t row_count, spilled_bytes;
    uint32_t advice_count;
} ProfileRun;

void profile_put_run(Profile *profile, ProfileRun run);
/* As a JSON string, without secrets, and cut short if it is long. */
void profile_write_text(Buffer *out, const char *text);

/* How long the oldest statement that allows a bar has run, and how far it is. False if there is none. */
bool profiles_progress(int64_t *nanos, double *fraction);
/* A JSON object with the statements, each in full or as one line of the list. */
void profiles_write(Buffer *out, bool in_full);
/* These two return false if the history lacks the statement. */
bool profiles_write_one(Buffer *out, uint64_t number);
bool profiles_cancel(uint64_t number);
