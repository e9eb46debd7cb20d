/* The profile page: one HTML document that asks a server for the history, or carries it inside. */
#pragma once

#include "base/buffer.h"

void page_write(Buffer *out, bool with_history);

/* Opens the file now, so that a bad path fails before the work and not after it, and has statements kept. */
int page_file_open(const char *path);
/* Replaces the file's content with the page, and closes it. */
void page_file_finish(int file, const char *path);
