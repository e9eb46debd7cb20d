/* The interactive shell: line editing and history from libedit. History stays in memory, as SQL may hold secrets. */
#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <strings.h>

#include "cli/cli.h"

enum { HISTORY_ENTRIES = 1000 };

static const char *prompt(EditLine *editor) {
    const Buffer *pending = NULL;
    el_get(editor, EL_CLIENTDATA, &pending);
    return pending->length ? "    -> " : "miter> ";
}

/* Being there is enough: the signal then makes the read fail with EINTR. */
static void interrupt_read(int signal_number) {}

/* Whether the text has no statement that still waits for its semicolon. */
static bool is_complete(SqlText script) {
    SqlText statement;
    ScriptStep step = SCRIPT_STATEMENT;
    while (step == SCRIPT_STATEMENT) step = script_next(&script, &statement);
    return step == SCRIPT_END;
}

static bool asks_to_leave(const char *line) {
    return (strncasecmp(line, "quit", 4) == 0 || strncasecmp(line, "exit", 4) == 0) &&
           !line[4 + strspn(line + 4, "; \r\n")];
}

void shell_run(Session *session, const Output *output) {
    Buffer pending = {arena_create(NULL)};
    setlocale(LC_CTYPE, "");
    History *entries = history_init();
    HistEvent event;
    history(entries, &event, H_SETSIZE, HISTORY_ENTRIES);
    EditLine *editor = el_init("miter", stdin, stdout, stderr);
    el_set(editor, EL_CLIENTDATA, &pending);
    el_set(editor, EL_PROMPT, prompt);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_HIST, history, entries);
    el_set(editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_source(editor, NULL);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = interrupt_read}, NULL);
    puts("miter " MITER_VERSION ". End a statement with ; and leave with Ctrl-D.");

    for (;;) {
        int length = 0;
        const char *line = el_gets(editor, &length);
        if (!line) {
            bool interrupted = length < 0 && errno == EINTR;
            putchar('\n');
            if (!interrupted) break;
            el_reset(editor);
            pending.length = 0;
            continue;
        }
        if (!pending.length && asks_to_leave(line)) break;
        buffer_puts(&pending, line);
        SqlText script = sql_text(buffer_text(&pending));
        if (!is_complete(script)) continue;
        pending.data[--pending.length] = 0;
        if (pending.length) history(entries, &event, H_ENTER, pending.data);
        run_script(session, output, sql_text(pending.data));
        pending.length = 0;
    }
    el_end(editor);
    history_end(entries);
    arena_destroy(pending.arena);
}
