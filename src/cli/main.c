#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "cli/cli.h"

static const char usage[] =
    "usage: miter sql [-e SQL | -f FILE] [--format table|csv|json] [--null TEXT] [--profile FILE.html]\n"
    "                 [--master URL] [--memory SIZE] [--threads N] [--conf KEY=VALUE]...\n"
    "       miter serve [--port N] [--master URL] [--memory SIZE] [--threads N] [--conf KEY=VALUE]...\n"
    "       miter run [spark-submit's options] [--profile FILE.html] JOB.py [ARGS]\n"
    "       miter --version\n";

void usage_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("miter: ", stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\n%s", usage);
    exit(EXIT_USAGE);
}

void error_print(const Error *error) {
    fflush(stdout);
    fprintf(stderr, "[%s] %s\n", error->class_name, error->message);
}

/* A job's own master("local") changes only spark.master, so the cluster that the command line names stays. */
static void apply_master(Arena *arena, const char *master, OptionList *settings) {
    list_push(arena, settings, (Option){"spark.master", master});
    if (master_is_ray(master)) list_push(arena, settings, (Option){"miter.cluster", master});
    if (strncmp(master, "local[", strlen("local[")) != 0) return;
    const char *count = master + strlen("local[");
    size_t digits = strspn(count, "0123456789");
    if (digits) list_push(arena, settings, (Option){"miter.threads", arena_strndup(arena, count, digits)});
}

void engine_option_apply(Arena *arena, int option, const char *value, OptionList *settings) {
    if (option == 'm') {
        int64_t bytes = 0;
        if (!size_parse(value, &bytes) || bytes <= 0)
            usage_fail("--memory needs a size such as 512m or 4g, not '%s'", value);
        memory_set_limit((size_t)bytes);
    } else if (option == 'M') {
        apply_master(arena, value, settings);
    } else if (option == 't') {
        list_push(arena, settings, (Option){"miter.threads", value});
    } else if (option == 'c') {
        const char *sign = strchr(value, '=');
        if (!sign || sign == value) usage_fail("--conf needs KEY=VALUE, not '%s'", value);
        list_push(arena, settings, (Option){arena_strndup(arena, value, (size_t)(sign - value)), sign + 1});
    } else {
        fputs(usage, option == 'h' ? stdout : stderr); /* getopt has said what is wrong. */
        exit(option == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
    }
}

typedef struct Program {
    int argc;
    char **argv;
    int status;
    Arena *arena;
} Program;

static void dispatch(void *argument) {
    Program *program = argument;
    if (program->argc < 2) usage_fail("a command is needed");
    program->arena = arena_create(NULL);
    const char *command = program->argv[1];
    if (strcmp(command, "sql") == 0)
        program->status = command_sql(program->arena, program->argc - 1, program->argv + 1);
    else if (strcmp(command, "serve") == 0)
        program->status = command_serve(program->arena, program->argc - 1, program->argv + 1);
    else if (strcmp(command, "run") == 0)
        program->status = command_run_job(program->arena, program->argc - 1, program->argv + 1);
    else if (strcmp(command, "fs") == 0)
        program->status = command_file_service(program->arena);
    else if (strcmp(command, "--version") == 0)
        puts("miter " MITER_VERSION);
    else if (strcmp(command, "--help") == 0 || strcmp(command, "-h") == 0)
        fputs(usage, stdout);
    else
        usage_fail("there is no command '%s'", command);
}

int main(int argc, char **argv) {
    signal(SIGXFSZ, SIG_IGN); /* A write past the file size limit then fails as on a full disk. */
    Program program = {argc, argv};
    Error error;
    bool ok = error_catch(dispatch, &program, &error);
    if (!ok) error_print(&error);
    arena_destroy(program.arena);
    return ok ? program.status : EXIT_FAILURE;
}
