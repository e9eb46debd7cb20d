/* The history is a list from the oldest statement to the newest, under one lock. Only a statement's own thread changes
 * its profile, so that thread may read it without the lock. */
#include "profile/profile.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/excerpt.h"
#include "base/memory.h"
#include "base/secrets.h"
#include "format/json.h"
#include "profile/progress_bar.h"
#include "profile/timeline.h"

enum {
    MAX_STATEMENTS = 1000,
    MAX_HISTORY_BYTES = 64 << 20,
    MAX_RUNS = 16, /* Of one statement. The last one is always kept. */
    MAX_SQL_BYTES = 64 << 10,
    MAX_TEXT_BYTES = 4 << 10,
    LISTED_SQL_BYTES = 300,
    NOTABLE_NANOS = 200 * 1000 * 1000,
};

struct Profile {
    Profile *next;
    uint64_t number;
    Query *query; /* NULL once it has ended. */
    bool allows_bar, had_secret;
    int64_t start_micros, start_nanos, end_nanos, thread_count;
    char *label, *text, *error_class, *error_message;
    ProfileRun runs[MAX_RUNS];
    uint32_t run_count, last_id;
    size_t bytes;
    _Atomic double fraction;
    atomic_bool has_interest;
    pthread_mutex_t timeline_lock;
    Timeline timeline;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool is_kept;
    Profile *oldest;
    uint64_t last_number, dropped_count;
    uint32_t ended_count;
    size_t ended_bytes;
} history;

void profiles_keep(void) {
    history.is_kept = true;
}

bool profiles_are_kept(void) {
    return history.is_kept;
}

/* Under the lock. The link that points to the statement, or the last link. */
static Profile **find_link(uint64_t number) {
    Profile **link = &history.oldest;
    while (*link && (*link)->number != number) link = &(*link)->next;
    return link;
}

void profile_begin(Query *query, bool allows_bar) {
    allows_bar &= progress_bar_is_on();
    Profile *profile = history.is_kept || allows_bar ? malloc(sizeof *profile) : NULL;
    if (!profile) return;
    *profile = (Profile){.query = query,
                         .allows_bar = allows_bar,
                         .start_micros = wall_clock_micros(),
                         .start_nanos = clock_nanos(),
                         .thread_count = query->settings->thread_count,
                         .bytes = sizeof *profile,
                         .timeline_lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&lock);
    profile->number = ++history.last_number;
    *find_link(0) = profile;
    pthread_mutex_unlock(&lock);
    query->profile = profile;
}

/* Never cuts a character in two. */
static const char *shortened(Arena *arena, const char *text, size_t most_bytes) {
    if (strnlen(text, most_bytes + 1) <= most_bytes) return text;
    while (most_bytes && (text[most_bytes] & 0xc0) == 0x80) most_bytes--;
    return arena_printf(arena, "%.*s…", (int)most_bytes, text);
}

void profile_write_text(Buffer *out, const char *text) {
    text = shortened(out->arena, secrets_redact(out->arena, text), MAX_TEXT_BYTES);
    json_write_string(out, (Text){text, (uint32_t)strlen(text)});
}

typedef struct Keeping {
    Profile *profile;
    char **field;
    const char *text;
    size_t length;
    Arena *arena;
} Keeping;

static void redact_and_keep(void *argument) {
    Keeping *keeping = argument;
    Arena *arena = keeping->arena = arena_create(NULL);
    const char *text = arena_strndup(arena, keeping->text, keeping->length), *safe = secrets_redact(arena, text);
    keeping->profile->had_secret |= strcmp(text, safe) != 0;
    char *copy = strdup(shortened(arena, safe, MAX_SQL_BYTES));
    pthread_mutex_lock(&lock);
    *keeping->field = copy;
    pthread_mutex_unlock(&lock);
    keeping->profile->bytes += copy ? strlen(copy) : 0;
}

static void keep_text(Profile *profile, char **field, const char *text, size_t length) {
    if (*field || !history.is_kept) return;
    Keeping keeping = {profile, field, text, length};
    error_catch(redact_and_keep, &keeping, &(Error){0});
    arena_destroy(keeping.arena);
}

void profile_set_label(Profile *profile, const char *label) {
    if (profile) keep_text(profile, &profile->label, label, strlen(label));
}

void profile_set_text(Profile *profile, const char *text, size_t length) {
    if (profile) keep_text(profile, &profile->text, text, length);
}

bool profile_needs_text(const Profile *profile) {
    return profile && history.is_kept && !profile->text;
}

/* Rather than that of a view, which has not been searched for secrets. */
static bool quotes_own_text(const Profile *profile, const char *excerpt) {
    const char *line = excerpt + strlen(EXCERPT_HEADING);
    return profile->text && memmem(profile->text, strlen(profile->text), line, strcspn(line, "\n"));
}

/* A message may quote any piece of the statement, where a secret can no longer be told from other text. */
static void keep_error(Profile *profile, const Error *error) {
    const char *message =
        profile->had_secret ? "The message is not shown, as the statement holds a secret." : error->message;
    const char *excerpt = strstr(message, EXCERPT_HEADING);
    size_t length = excerpt && !quotes_own_text(profile, excerpt) ? (size_t)(excerpt - message) : strlen(message);
    keep_text(profile, &profile->error_message, message, length);
    keep_text(profile, &profile->error_class, error->class_name, strlen(error->class_name));
}

/* Under the lock. */
static void forget(Profile **link) {
    Profile *profile = *link;
    *link = profile->next;
    history.ended_count--;
    history.ended_bytes -= profile->bytes;
    for (uint32_t i = 0; i < profile->run_count; i++) free((char *)profile->runs[i].json);
    free(profile->label);
    free(profile->text);
    free(profile->error_class);
    free(profile->error_message);
    free(profile->timeline.spans);
    free(profile);
}

/* Under the lock. */
static void drop_oldest(void) {
    for (Profile **link = &history.oldest;
         *link && (history.ended_count > MAX_STATEMENTS || history.ended_bytes > MAX_HISTORY_BYTES);) {
        if ((*link)->query) {
            link = &(*link)->next;
            continue;
        }
        forget(link);
        history.dropped_count++;
    }
}

void profile_end(Query *query, const Error *error, bool is_minor) {
    Profile *profile = query->profile;
    if (!profile) return;
    query->profile = NULL;
    int64_t now = clock_nanos();
    bool had_bar = profile->allows_bar;
    is_minor |= !profile->text;
    bool is_kept = history.is_kept && (!is_minor || profile->run_count || now - profile->start_nanos > NOTABLE_NANOS);
    if (is_kept && error) keep_error(profile, error);
    profile->bytes += profile->timeline.capacity * sizeof(Span);

    pthread_mutex_lock(&lock);
    profile->query = NULL;
    profile->end_nanos = now;
    history.ended_count++;
    history.ended_bytes += profile->bytes;
    if (!is_kept && profile->number == history.last_number) history.last_number--;
    if (!is_kept) forget(find_link(profile->number));
    drop_oldest();
    pthread_mutex_unlock(&lock);
    if (had_bar) progress_bar_erase();
}

Profile *profile_of(const Query *query) {
    while (!query->profile && query->outer) query = query->outer;
    return query->profile;
}

uint32_t profile_new_id(Profile *profile) {
    return ++profile->last_id;
}

void profile_add_span(Profile *profile, uint32_t thread, uint32_t id, int64_t start_nanos, int64_t end_nanos) {
    if (!history.is_kept) return;
    pthread_mutex_lock(&profile->timeline_lock);
    timeline_add(&profile->timeline, (Span){thread, id, start_nanos, end_nanos});
    pthread_mutex_unlock(&profile->timeline_lock);
}

void profile_set_progress(Profile *profile, double fraction) {
    profile->fraction = fraction;
}

bool profile_take_interest(Profile *profile) {
    return atomic_exchange(&profile->has_interest, false);
}

void profile_put_run(Profile *profile, ProfileRun run) {
    run.json = strdup(run.json);
    if (!run.json) return;
    pthread_mutex_lock(&lock);
    uint32_t count = profile->run_count;
    if (count == MAX_RUNS || (count && !profile->runs[count - 1].is_over)) {
        char *old = (char *)profile->runs[--count].json;
        profile->bytes -= strlen(old);
        free(old);
    }
    profile->runs[count] = run;
    profile->run_count = count + 1;
    profile->bytes += strlen(run.json);
    pthread_mutex_unlock(&lock);
}

bool profiles_progress(int64_t *nanos, double *fraction) {
    pthread_mutex_lock(&lock);
    const Profile *profile = history.oldest;
    while (profile && !(profile->query && profile->allows_bar)) profile = profile->next;
    if (profile) {
        *nanos = clock_nanos() - profile->start_nanos;
        *fraction = profile->fraction;
    }
    pthread_mutex_unlock(&lock);
    return profile != NULL;
}

bool profiles_cancel(uint64_t number) {
    pthread_mutex_lock(&lock);
    const Profile *profile = *find_link(number);
    if (profile && profile->query) profile->query->cancelled = true;
    pthread_mutex_unlock(&lock);
    return profile != NULL;
}

static void write_member(Buffer *out, const char *name, const char *text, size_t most_bytes) {
    if (!text) return;
    text = shortened(out->arena, text, most_bytes);
    buffer_printf(out, ",\"%s\":", name);
    json_write_string(out, (Text){text, (uint32_t)strlen(text)});
}

static const char *state_name(const Profile *profile) {
    if (profile->query) return "running";
    if (!profile->error_class) return "finished";
    return strcmp(profile->error_class, "OPERATION_CANCELED") == 0 ? "cancelled" : "failed";
}

static void write_totals(Buffer *out, const Profile *profile) {
    ProfileRun total = {0};
    for (uint32_t i = 0; i < profile->run_count; i++) {
        total.row_count = profile->runs[i].row_count;
        total.spilled_bytes += profile->runs[i].spilled_bytes;
        total.advice_count += profile->runs[i].advice_count;
    }
    if (profile->run_count) buffer_printf(out, ",\"rows\":%lu", total.row_count);
    buffer_printf(out, ",\"spilled\":%lu,\"adviceCount\":%u", total.spilled_bytes, total.advice_count);
}

/* A copy, since writing may raise. */
static Timeline copy_timeline(Arena *arena, Profile *profile) {
    Timeline copy = {0};
    for (bool fits = false; !fits;) {
        copy.spans = arena_array(arena, Span, copy.capacity);
        pthread_mutex_lock(&profile->timeline_lock);
        copy.count = profile->timeline.count;
        fits = copy.count <= copy.capacity;
        if (fits && copy.count) memcpy(copy.spans, profile->timeline.spans, copy.count * sizeof(Span));
        copy.capacity = profile->timeline.capacity;
        pthread_mutex_unlock(&profile->timeline_lock);
    }
    return copy;
}

static void write_profile(Buffer *out, Profile *profile, bool in_full) {
    int64_t nanos = (profile->query ? clock_nanos() : profile->end_nanos) - profile->start_nanos;
    buffer_printf(out, "{\"number\":%lu,\"state\":\"%s\",\"started\":%ld,\"ms\":%.3f,\"progress\":%.4f",
                  profile->number, state_name(profile), profile->start_micros / 1000, (double)nanos / 1e6,
                  (double)profile->fraction);
    write_member(out, "label", profile->label, LISTED_SQL_BYTES);
    write_member(out, "text", profile->text, in_full ? 2 * MAX_SQL_BYTES : LISTED_SQL_BYTES);
    write_member(out, "errorClass", profile->error_class, MAX_TEXT_BYTES);
    write_totals(out, profile);
    if (in_full) {
        profile->has_interest = true;
        write_member(out, "error", profile->error_message, MAX_TEXT_BYTES);
        buffer_printf(out, ",\"threads\":%ld,\"runs\":[", profile->thread_count);
        for (uint32_t i = 0; i < profile->run_count; i++) {
            buffer_puts(out, i ? "," : "");
            buffer_puts(out, profile->runs[i].json);
        }
        buffer_puts(out, "],\"timeline\":");
        Timeline timeline = copy_timeline(out->arena, profile);
        timeline_write(out, &timeline, profile->start_nanos);
    }
    buffer_putc(out, '}');
}

typedef struct Writing {
    Buffer *out;
    bool in_full, is_found;
    uint64_t number;
} Writing;

static void write_all(void *argument) {
    const Writing *writing = argument;
    buffer_printf(writing->out, "{\"version\":\"%s\",\"memoryLimit\":%zu,\"dropped\":%lu,\"queries\":[", MITER_VERSION,
                  memory_limit(), history.dropped_count);
    for (Profile *profile = history.oldest; profile; profile = profile->next) {
        write_profile(writing->out, profile, writing->in_full);
        if (profile->next) buffer_putc(writing->out, ',');
    }
    buffer_puts(writing->out, "]}");
}

static void write_one(void *argument) {
    Writing *writing = argument;
    Profile *profile = *find_link(writing->number);
    writing->is_found = profile != NULL;
    if (profile) write_profile(writing->out, profile, true);
}

static bool write_locked(void (*write)(void *argument), Writing writing) {
    Error error;
    pthread_mutex_lock(&lock);
    bool ok = error_catch(write, &writing, &error);
    pthread_mutex_unlock(&lock);
    if (!ok) error_rethrow(&error);
    return writing.is_found;
}

void profiles_write(Buffer *out, bool in_full) {
    write_locked(write_all, (Writing){out, in_full});
}

bool profiles_write_one(Buffer *out, uint64_t number) {
    return write_locked(write_one, (Writing){out, .number = number});
}
