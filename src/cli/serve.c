/* miter serve and miter run. */
#include <errno.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/cli.h"
#include "connect/server.h"
#include "types/number_text.h"

enum { DEFAULT_PORT = 15002 };

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

void prepare_python(Arena *arena) {
    char program[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        error_raise("PATH_NOT_FOUND", "Cannot find this program: %s.", strerror(errno));
    setenv("MITER", program, 1);
    const char *folder = dirname(program), *path = variable("PYTHONPATH");
    static const char *const places[] = {"python", "../share/miter/python"};
    for (size_t i = 0; i < ARRAY_COUNT(places); i++) {
        if (access(arena_printf(arena, "%s/%s/miter/worker.py", folder, places[i]), R_OK) != 0) continue;
        setenv("PYTHONPATH", arena_printf(arena, "%s/%s%s%s", folder, places[i], path ? ":" : "", path ? path : ""), 1);
        break;
    }
    bool in_environment = access(arena_printf(arena, "%s/../pyvenv.cfg", folder), R_OK) == 0;
    if (!variable("PYSPARK_PYTHON"))
        setenv("PYSPARK_PYTHON", in_environment ? arena_printf(arena, "%s/python3", folder) : "python3", 1);
    /* Workers must agree on the hash of a string, since it picks a key's partition. */
    setenv("PYTHONHASHSEED", "0", 0);
}

int command_serve(Arena *arena, int argc, char **argv) {
    static const struct option options[] = {{"port", required_argument, NULL, 'p'},
                                            {"private", no_argument, NULL, 'P'},
                                            {"profile", required_argument, NULL, 'r'},
                                            ENGINE_OPTIONS,
                                            {0}};
    ServerOptions server = {DEFAULT_PORT, variable("SPARK_CONNECT_AUTHENTICATE_TOKEN")};
    for (int option = 0; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        int64_t port = 0;
        if (option == 'P')
            server.is_private = true;
        else if (option == 'r')
            server.profile_path = optarg;
        else if (option != 'p')
            engine_option_apply(arena, option, optarg, &server.settings);
        else if (integer_parse(optarg, strlen(optarg), &port) && port >= 0 && port <= UINT16_MAX)
            server.port = (uint16_t)port;
        else
            usage_fail("--port needs a number from 0 to 65535, not '%s'", optarg);
    }
    if (optind < argc) usage_fail("unexpected argument '%s'", argv[optind]);
    if (server.profile_path && !server.is_private)
        usage_fail("--profile is for miter sql and miter run; a server has the page itself");
    prepare_python(arena);
    server_run(arena, server);
}

int command_run_job(Arena *arena, int argc, char **argv) {
    prepare_python(arena);
    const char *python =
        variable("PYSPARK_DRIVER_PYTHON") ? variable("PYSPARK_DRIVER_PYTHON") : variable("PYSPARK_PYTHON");
    NameList arguments = {0};
    list_push(arena, &arguments, python);
    list_push(arena, &arguments, "-m");
    list_push(arena, &arguments, "miter.run");
    for (int i = 1; i <= argc; i++) list_push(arena, &arguments, argv[i]);
    execvp(python, (char *const *)arguments.items);
    error_raise("PYTHON_WORKER_FAILED", "Cannot start %s: %s. Set PYSPARK_PYTHON to a Python that has PySpark.", python,
                strerror(errno));
}
