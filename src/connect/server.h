/* The Spark Connect server. */
#pragma once

#include "base/options.h"

typedef struct ServerOptions {
    uint16_t port;       /* 0 takes a free one. */
    const char *token;   /* NULL to make one. */
    OptionList settings; /* Of each new session. */
    /* It serves the program that started it, and ends when its standard input closes. As in classic Spark, a DataFrame
     * from spark.sql keeps the temporary views that it was made from. */
    bool is_private;
    const char *profile_path; /* For a private server: where it writes the profile page when it ends; or NULL. */
} ServerOptions;

/* Prints the URL to connect to and the profile page's link, then serves until the process ends. */
_Noreturn void server_run(Arena *arena, ServerOptions options);
