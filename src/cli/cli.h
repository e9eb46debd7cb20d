/* The commands of the miter program. Each takes the arguments from its own name on, and returns the exit status. */
#pragma once

#include "session/session.h"

enum { EXIT_USAGE = 2 };

int command_sql(Arena *arena, int argc, char **argv);
int command_serve(Arena *arena, int argc, char **argv);
int command_run_job(Arena *arena, int argc, char **argv);
int command_file_service(Arena *arena);

/* Lets the Python processes that this one starts find the miter package that belongs to this program, and the program
 * itself. In a virtual environment the package and the interpreter are found beside it. */
void prepare_python(Arena *arena);

/* Prints the message and the usage, and exits. */
_Noreturn void usage_fail(const char *format, ...) PRINTF_LIKE(1);
void error_print(const Error *error);

/* The options that the commands share: --master, --memory, --threads and --conf. */
#define ENGINE_OPTIONS                                                                                                 \
    {"master", required_argument, NULL, 'M'}, {"memory", required_argument, NULL, 'm'},                                \
        {"threads", required_argument, NULL, 't'}, {"conf", required_argument, NULL, 'c'}, {                           \
        "help", no_argument, NULL, 'h'                                                                                 \
    }
/* Applies one of them, or adds it to the settings. Any other option is a usage error. */
void engine_option_apply(Arena *arena, int option, const char *value, OptionList *settings);

typedef enum OutputFormat { OUTPUT_TABLE, OUTPUT_CSV, OUTPUT_JSON } OutputFormat;

typedef struct Output {
    OutputFormat format;
    const char *null_text; /* NULL for the format's own. */
} Output;

/* Writes a result to standard output. */
void output_result(const Output *output, Execution *execution);

/* Runs and prints the statements up to the first that fails or is cancelled by Ctrl-C. Returns whether all ran. */
bool run_script(Session *session, const Output *output, SqlText script);
void shell_run(Session *session, const Output *output);
