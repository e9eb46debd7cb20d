/* Runs the statements of a scenario file again and again, with a fault at each point in turn.
 *
 *     fault_tests FILE [--sample COUNT] [--threads COUNT] [--only NAME] [--series NAME] [--point NUMBER]
 *
 * A trial passes if the statement gives the rows and tables that it gives without a fault, or else an error that names
 * the fault, with every file as it was. Neither may leave memory, descriptors or threads behind.
 * --sample tries that many random points of each series, and --point one, where it prints the stack. */
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "inject.h"
#include "observe.h"
#include "parser/parser.h"

enum { RANDOM_POINTS = 100, MOST_SHOWN = 2, STUCK_SECONDS = 300 };

typedef struct Series {
    const char *name;
    Fault fault;
    bool tries_all;
} Series;

static const Series all_series[] = {
    {"memory", {FAULT_MEMORY}, true}, {"memory-stays-gone", {FAULT_MEMORY, .lasts = true}},
    {"file", {FAULT_FILE}, true},     {"disk-stays-broken", {FAULT_FILE, .lasts = true}, true},
    {"cancel", {FAULT_CANCEL}},
};

typedef struct State {
    uint64_t tables;
    const char *names;
} State;

typedef struct Scenario {
    const char *name, *subject;
    NameList for_session, for_files;
    Arena *scratch;
    State before, after;
    Arena *files_arena;
    const char *files; /* Exactly, as they are before each trial. */
    uint64_t rows;
} Scenario;

/* Each scenario has a process of its own, and they share this. */
typedef struct Totals {
    unsigned trials[ARRAY_COUNT(all_series)], passed, failed;
    char running[200];
} Totals;

static Totals *totals;
static const char *threads = "1", *only, *only_series;
static uint32_t sample, only_point;

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void move_file(const char *statement) {
    char pattern[200], target[200];
    glob_t found;
    ASSERT(sscanf(statement, "MOVE %199s %199s", pattern, target) == 2 && glob(pattern, 0, NULL, &found) == 0);
    ASSERT(rename(found.gl_pathv[0], target) == 0);
    globfree(&found);
}

static void run_all(MiterSession *session, NameList statements) {
    list_each (statement, statements) {
        MiterError error;
        if (starts_with(*statement, "MOVE "))
            move_file(*statement);
        else if (miter_sql(session, *statement, NULL, &error) != 0)
            error_raise(error.error_class, "%s", error.message);
    }
}

static MiterSession *open_session(const Scenario *scenario) {
    MiterSession *session = miter_open();
    miter_set(session, "miter.threads", threads, NULL);
    run_all(session, scenario->for_session);
    return session;
}

static void make_files(Scenario *scenario) {
    remove_files();
    MiterSession *session = miter_open();
    miter_set(session, "miter.threads", "1", NULL);
    run_all(session, scenario->for_files);
    miter_close(session);
    arena_reset(scenario->files_arena);
    scenario->files = observe_files(scenario->files_arena, true);
}

static Outcome open_and_close(void) {
    MiterSession *session = miter_open();
    miter_close(session);
    return (Outcome){.ok = session != NULL, .error.message = "No memory is the only reason that miter_open has."};
}

static Outcome run_subject(const Scenario *scenario, Fault fault, FaultReport *report) {
    MiterSession *session = open_session(scenario);
    fault_start(fault, session);
    Outcome outcome = strcmp(scenario->subject, "OPEN") ? observe_sql(session, scenario->subject) : open_and_close();
    *report = fault_stop();
    miter_close(session);
    return outcome;
}

static bool names_the_fault(const char *message, FaultKind kind) {
    const char *const words[][5] = {
        [FAULT_MEMORY] = {"memory"},
        [FAULT_FILE] = {strerror(EIO), strerror(ENOSPC), strerror(EMFILE), "unable to open database file"},
        [FAULT_CANCEL] = {"cancelled"},
    };
    for (const char *const *word = words[kind]; *word; word++)
        if (strstr(message, *word)) return true;
    return false;
}

static const char *check_names(const Scenario *scenario, const char *expected, const char *when) {
    const char *found = observe_files(scenario->scratch, false);
    return strcmp(found, expected) ? arena_printf(scenario->scratch, "%s the files are\n%s", when, found) : NULL;
}

/* While the fault lasts nothing can be tidied away, so that is left to the statement's next run. */
static const char *check_after_error(const Scenario *scenario, Fault fault, const char *error_class) {
    if (fault.lasts && strcmp(error_class, "STATEMENT_HALF_DONE") == 0) return NULL;
    if (observe_tables() != scenario->before.tables) return "it failed, but changed a table";
    if (!fault.lasts) return check_names(scenario, scenario->before.names, "after the error");
    Outcome again = run_subject(scenario, (Fault){0}, &(FaultReport){0});
    if (!again.ok) return arena_printf(scenario->scratch, "its next run failed: %s", again.error.message);
    if (observe_tables() != scenario->after.tables) return "its next run made other tables";
    return check_names(scenario, scenario->after.names, "after its next run");
}

static const char *check_files(Scenario *scenario, Fault fault, const Outcome *outcome) {
    bool is_untouched = strcmp(observe_files(scenario->scratch, true), scenario->files) == 0;
    bool is_committed = outcome->ok || (fault.lasts && strcmp(outcome->error.error_class, "WRITE_NOT_FINISHED") == 0);
    bool changes_nothing = scenario->after.tables == scenario->before.tables;
    if (is_untouched) return is_committed && !changes_nothing ? "it succeeded, but wrote nothing" : NULL;
    const char *problem = NULL;
    if (!is_committed)
        problem = check_after_error(scenario, fault, outcome->error.error_class);
    else if (observe_tables() != scenario->after.tables)
        problem = "it was committed, but made other tables";
    else if (!fault.lasts)
        problem = check_names(scenario, scenario->after.names, "after it succeeded");
    make_files(scenario);
    return problem;
}

static bool run_trial(Scenario *scenario, Fault fault, bool shows) {
    arena_reset(scenario->scratch);
    size_t memory = memory_used();
    uint32_t descriptors = observe_count("/proc/self/fd"), thread_count = observe_count("/proc/self/task");
    FaultReport report;
    alarm(STUCK_SECONDS);
    Outcome outcome = run_subject(scenario, fault, &report);
    const char *problem = NULL;
    if (memory_used() != memory) problem = "it leaked memory";
    if (observe_count("/proc/self/fd") != descriptors) problem = "it leaked a descriptor";
    if (observe_count("/proc/self/task") > thread_count) problem = "it leaked a thread";
    if (outcome.ok && outcome.rows != scenario->rows) problem = "it gave other rows";
    if (!outcome.ok && !names_the_fault(outcome.error.message, fault.kind)) problem = "its error hides the cause";
    const char *with_files = check_files(scenario, fault, &outcome);
    if (with_files) problem = with_files;
    if (problem && shows)
        printf("FAILED %s (%s) [%s] %s: %s\n", totals->running, report.call, outcome.error.error_class,
               outcome.error.message, problem);
    return !problem;
}

static void run_series(Scenario *scenario, const Series *series) {
    Fault fault = series->fault;
    fault.spares_libraries = strstr(scenario->name, "xml") != NULL; /* libxml2 itself crashes on some. */
    FaultReport report;
    run_subject(scenario, fault, &report);
    make_files(scenario);
    uint32_t count = report.point_count, failures = 0;
    uint32_t trials = MIN(count, only_point ? 1 : sample ? sample : series->tries_all ? count : RANDOM_POINTS);
    for (uint32_t trial = 0; trial < trials; trial++) {
        /* One from each of as many equal stretches. */
        uint64_t first = (uint64_t)trial * count / trials, end = (uint64_t)(trial + 1) * count / trials;
        fault.point = only_point ? only_point : (uint32_t)(1 + first + hash_u64(trial + count) % (end - first));
        snprintf(totals->running, sizeof totals->running, "--only %s --series %s --point %u", scenario->name,
                 series->name, fault.point);
        failures += !run_trial(scenario, fault, failures < MOST_SHOWN);
        totals->trials[series - all_series]++;
    }
    if (failures > MOST_SHOWN) printf("FAILED at %u more points\n", failures - MOST_SHOWN);
    totals->failed += failures > 0;
    totals->passed += failures == 0;
}

static State observe_state(Arena *arena) {
    return (State){observe_tables(), observe_files(arena, false)};
}

static void run_scenario(void *argument) {
    Scenario *scenario = argument;
    MiterSession *session = miter_open();
    miter_set(session, "miter.threads", threads, NULL);
    observe_sql(session, "SELECT max(id % 3) FROM range(5000000)"); /* Starts the pool's threads, which stay. */
    miter_close(session);

    make_files(scenario);
    Arena *lasting = arena_create(NULL);
    scenario->before = observe_state(lasting);
    Outcome plain = run_subject(scenario, (Fault){0}, &(FaultReport){0});
    if (!plain.ok) error_raise(plain.error.error_class, "%s", plain.error.message);
    scenario->rows = plain.rows;
    scenario->after = observe_state(lasting);
    make_files(scenario);
    for (const Series *series = all_series; series < all_series + ARRAY_COUNT(all_series); series++)
        if (!only_series || strcmp(series->name, only_series) == 0) run_series(scenario, series);
    snprintf(totals->running, sizeof totals->running, "--only %s", scenario->name);
    arena_destroy(lasting);
}

/* "-- name", then statements. */
static Scenario parse_scenario(Arena *arena, const char *block, size_t length) {
    size_t name_length = strcspn(block, "\n");
    Scenario scenario = {arena_strndup(arena, block + strlen("-- "), name_length - strlen("-- "))};
    SqlText script = {block + name_length, length - name_length}, statement;
    while (script_next(&script, &statement) != SCRIPT_END) {
        const char *last = scenario.subject;
        if (last && (starts_with(last, "SET ") || starts_with(last, "CREATE TEMP ") || starts_with(last, "CACHE ")))
            list_push(arena, &scenario.for_session, last);
        else if (last)
            list_push(arena, &scenario.for_files, last);
        scenario.subject = arena_strndup(arena, statement.text, statement.length);
        scenario.subject += strspn(scenario.subject, " \n");
    }
    scenario.scratch = arena_create(arena);
    scenario.files_arena = arena_create(arena);
    return scenario;
}

static void run_in_child(Scenario *scenario) {
    snprintf(totals->running, sizeof totals->running, "--only %s", scenario->name);
    pid_t child = fork();
    if (child == 0) {
        Error error;
        bool ok = error_catch(run_scenario, scenario, &error);
        if (!ok) printf("[%s] %s\n", error.class_name, error.message);
        exit(!ok);
    }
    int status = 0;
    if (waitpid(child, &status, 0) == child && status == 0) return;
    printf("FAILED %s: the process ended with status %#x\n", totals->running, status);
    totals->failed++;
}

static void read_options(char **words) {
    for (; words[0] && words[1]; words += 2) {
        if (strcmp(*words, "--sample") == 0)
            sample = (uint32_t)strtoul(words[1], NULL, 10);
        else if (strcmp(*words, "--point") == 0)
            only_point = (uint32_t)strtoul(words[1], NULL, 10);
        else if (strcmp(*words, "--threads") == 0)
            threads = words[1];
        else if (strcmp(*words, "--only") == 0)
            only = words[1];
        else if (strcmp(*words, "--series") == 0)
            only_series = words[1];
        else
            break;
    }
    if (*words) error_raise("USAGE", "%s is no option, or lacks its value.", *words);
    fault_shows_stack = only_point != 0;
}

int main(int argc, char **argv) {
    FILE *file = argc > 1 ? fopen(argv[1], "r") : NULL;
    char *text = NULL, folder[] = "/tmp/miter-fault-test-XXXXXX";
    if (!file || getdelim(&text, &(size_t){0}, '\0', file) < 0) error_raise("USAGE", "Give a file of scenarios.");
    fclose(file);
    read_options(argv + 2);
    setvbuf(stdout, NULL, _IOLBF, 0);
    setenv("TZ", "UTC", true);
    totals = mmap(NULL, sizeof *totals, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ASSERT(totals != MAP_FAILED && mkdtemp(folder) && chdir(folder) == 0);

    Arena *arena = arena_create(NULL);
    for (const char *gap = strstr(text, "\n\n"), *next; gap; gap = next, arena_reset(arena)) {
        next = strstr(gap + 2, "\n\n");
        Scenario scenario = parse_scenario(arena, gap + 2, next ? (size_t)(next - gap - 2) : strlen(gap + 2));
        if (!only || starts_with(scenario.name, only)) run_in_child(&scenario);
    }
    arena_destroy(arena);
    free(text);
    remove_files();
    rmdir(folder);
    for (size_t i = 0; i < ARRAY_COUNT(all_series); i++)
        printf("%s: %u trials\n", all_series[i].name, totals->trials[i]);
    printf("%u passed, %u failed\n", totals->passed, totals->failed);
    return totals->failed || !totals->passed;
}
