/* miter sql: its options, and scripts. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/cli.h"
#include "profile/page.h"
#include "profile/profile.h"
#include "profile/progress_bar.h"

static Execution *_Atomic running;

/* The pool's threads block signals, so this runs on the thread that sets `running`. A second Ctrl-C ends miter. */
static void cancel_running(int signal_number) {
    Execution *execution = running;
    if (execution && !atomic_exchange(&execution->query.cancelled, true)) return;
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

typedef struct Printing {
    const Output *output;
    Execution *execution;
} Printing;

static void print_result(void *argument) {
    const Printing *printing = argument;
    query_check(&printing->execution->query);
    if (printing->execution->columns.count) output_result(printing->output, printing->execution);
}

static bool run_profiled(Execution *execution, SqlText sql, Error *error) {
    execution_profile(execution);
    profile_set_text(execution->query.profile, sql.text, sql.length);
    bool ok = execution_try_sql(execution, sql, error);
    profile_end(&execution->query, ok ? NULL : error, false);
    return ok;
}

static bool run_statement(Session *session, const Output *output, SqlText sql) {
    Error error;
    Execution *execution = execution_begin(session, &error);
    struct sigaction before;
    running = execution;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = cancel_running, .sa_flags = SA_RESTART}, &before);
    bool ok = execution && run_profiled(execution, sql, &error) &&
              error_catch(print_result, &(Printing){output, execution}, &error);
    sigaction(SIGINT, &before, NULL);
    running = NULL;
    execution_end(execution);
    if (!ok) error_print(&error);
    return ok;
}

bool run_script(Session *session, const Output *output, SqlText script) {
    SqlText statement;
    while (script_next(&script, &statement) != SCRIPT_END)
        if (!run_statement(session, output, statement)) return false;
    return true;
}

/* Runs each statement as soon as it has arrived, so that another program can talk to miter through a pipe. */
static bool run_stream(Arena *arena, Session *session, const Output *output, int fd, const char *name) {
    enum { READ_BYTES = 1 << 20 };
    Buffer text = {arena};
    Position start = {0};
    for (;;) {
        statement_check_length(text.length);
        size_t wanted = MAX(text.length, READ_BYTES);
        char *fresh = buffer_reserve(&text, wanted);
        ssize_t count = read(fd, fresh, wanted);
        if (count < 0) error_raise("FAILED_READ_FILE", "Cannot read %s: %s.", name, strerror(errno));
        text.length += (size_t)count;
        SqlText pending = {text.data, text.length, start}, rest = pending, statement;
        if (count == 0) return run_script(session, output, pending);
        if (!memchr(fresh, ';', (size_t)count)) continue;
        for (; script_next(&rest, &statement) == SCRIPT_STATEMENT; pending = rest)
            if (!run_statement(session, output, statement)) return false;
        memmove(text.data, pending.text, pending.length);
        text.length = pending.length;
        start = pending.start;
    }
}

static OutputFormat parse_format(const char *name) {
    if (strcmp(name, "table") == 0) return OUTPUT_TABLE;
    if (strcmp(name, "csv") == 0) return OUTPUT_CSV;
    if (strcmp(name, "json") != 0) usage_fail("--format is table, csv or json, not '%s'", name);
    return OUTPUT_JSON;
}

static void close_session(void *session) {
    session_close(session);
}

static bool run_input(Arena *arena, Session *session, const Output *output, const char *text, const char *path) {
    if (text) return run_script(session, output, sql_text(text));
    if (!path && isatty(STDIN_FILENO)) {
        shell_run(session, output);
        return true;
    }
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
    if (fd < 0) error_raise("PATH_NOT_FOUND", "Cannot open %s: %s.", path, strerror(errno));
    return run_stream(arena, session, output, fd, path ? path : "standard input");
}

int command_sql(Arena *arena, int argc, char **argv) {
    static const struct option options[] = {{"format", required_argument, NULL, 'o'},
                                            {"null", required_argument, NULL, 'n'},
                                            {"profile", required_argument, NULL, 'r'},
                                            ENGINE_OPTIONS,
                                            {0}};
    Output output = {0};
    OptionList settings = {0};
    const char *text = NULL, *path = NULL, *profile_path = NULL;
    for (int option = 0; (option = getopt_long(argc, argv, "e:f:h", options, NULL)) != -1;) {
        if ((option == 'e' || option == 'f') && (text || path)) usage_fail("give one -e or one -f");
        if (option == 'e')
            text = optarg;
        else if (option == 'f')
            path = optarg;
        else if (option == 'o')
            output.format = parse_format(optarg);
        else if (option == 'n')
            output.null_text = optarg;
        else if (option == 'r')
            profile_path = optarg;
        else
            engine_option_apply(arena, option, optarg, &settings);
    }
    if (optind < argc) usage_fail("unexpected argument '%s'; SQL goes after -e, and a file after -f", argv[optind]);

    prepare_python(arena);
    Session *session = session_create();
    arena_on_release(arena, close_session, session);
    list_each (setting, settings) session_set(session, setting->key, setting->value);
    int profile_file = profile_path ? page_file_open(profile_path) : -1;
    progress_bar_start();
    bool ok = run_input(arena, session, &output, text, path);
    if (profile_path) page_file_finish(profile_file, profile_path);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
