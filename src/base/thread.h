#pragma once

#include "base/base.h"

/* Starts a thread that nobody joins. It blocks all signals, which so stay with the program's own threads. */
bool thread_start(void *(*body)(void *argument), void *argument, size_t stack_bytes);
