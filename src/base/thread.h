#pragma once

#include "base/base.h"

typedef void *(*ThreadBody)(void *argument);

/* Starts a thread that nobody joins. It blocks all signals, which so stay with the program's own threads. */
bool thread_start(ThreadBody body, void *argument, size_t stack_bytes);
/* Likewise, on another core than the caller's, from which it may move once this has returned. In a virtual machine
 * Linux takes an idle core for a busy one, and would leave it waiting behind the caller for milliseconds. */
bool thread_start_elsewhere(ThreadBody body, void *argument, size_t stack_bytes);
