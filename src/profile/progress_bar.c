/* A thread of its own draws the bar, so the clock runs on however long a task takes. */
#include "profile/progress_bar.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/thread.h"
#include "profile/profile.h"

#define ERASE_LINE "\r\033[K"

enum {
    QUIET_NANOS = 500 * 1000 * 1000, /* A shorter statement shows nothing. */
    FRAME_MICROS = 100 * 1000,
    BAR_COLUMNS = 40,
    TEXT_COLUMNS = 20,
    STACK_BYTES = 256 << 10,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_on, is_drawn;

/* A line that wraps could not be erased. */
static int bar_columns(void) {
    struct winsize size = {0};
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return BAR_COLUMNS;
    return MIN(size.ws_col - TEXT_COLUMNS, BAR_COLUMNS);
}

/* A job that the shell has put in the background leaves the screen alone. A private server has no terminal of its own.
 */
static bool is_in_background(void) {
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static void draw(int64_t nanos, double fraction) {
    int columns = bar_columns(), filled = (int)(fraction * columns);
    if (columns <= 0 || is_in_background()) return;
    char bar[BAR_COLUMNS];
    for (int i = 0; i < columns; i++) bar[i] = (char)(i < filled ? '=' : i == filled ? '>' : ' ');
    dprintf(STDERR_FILENO, "\r[%.*s] %2d%%  %.1f s\033[K", columns, bar, MIN((int)(fraction * 100), 99),
            (double)nanos / 1e9);
    is_drawn = true;
}

static void *keep_drawing(void *unused) {
    for (;; usleep(FRAME_MICROS)) {
        int64_t nanos = 0;
        double fraction = 0;
        pthread_mutex_lock(&lock);
        if (profiles_progress(&nanos, &fraction) && nanos > QUIET_NANOS) draw(nanos, fraction);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

void progress_bar_start(void) {
    const char *terminal = getenv("TERM");
    is_on = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0) &&
            thread_start(keep_drawing, NULL, STACK_BYTES);
}

bool progress_bar_is_on(void) {
    return is_on;
}

bool progress_bar_is_allowed(OptionList settings) {
    const char *value = options_find(settings, "spark.ui.showConsoleProgress");
    return !value || strcasecmp(value, "false") != 0;
}

void progress_bar_erase(void) {
    pthread_mutex_lock(&lock);
    if (is_drawn) dprintf(STDERR_FILENO, ERASE_LINE);
    is_drawn = false;
    pthread_mutex_unlock(&lock);
}
