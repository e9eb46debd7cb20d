#include "base/error.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* What the deepest frame that passed error_check_stack may still use. */
enum { STACK_RESERVE_BYTES = 256 * 1024 };

typedef struct CatchFrame {
    jmp_buf jump;
    Error *error;
    struct CatchFrame *outer;
} CatchFrame;

static _Thread_local CatchFrame *innermost;
static _Thread_local uintptr_t stack_floor;
static _Thread_local const Position *blamed;

void error_blame(const Position *position) {
    blamed = position;
}

void error_rethrow(const Error *error) {
    if (!innermost) {
        fprintf(stderr, "[%s] %s\n", error->class_name, error->message);
        abort();
    }
    blamed = NULL;
    *innermost->error = *error;
    longjmp(innermost->jump, 1);
}

void error_raise(const char *class_name, const char *format, ...) {
    Error error;
    error.position = blamed ? *blamed : (Position){0};
    snprintf(error.class_name, sizeof error.class_name, "%s", class_name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    error_rethrow(&error);
}

bool error_catch(void (*body)(void *argument), void *argument, Error *error) {
    CatchFrame frame = {.error = error, .outer = innermost};
    innermost = &frame;
    if (setjmp(frame.jump)) {
        innermost = frame.outer;
        return false;
    }
    body(argument);
    innermost = frame.outer;
    return true;
}

static uintptr_t find_stack_floor(void) {
    pthread_attr_t attributes;
    void *lowest = NULL;
    size_t bytes = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &bytes);
        pthread_attr_destroy(&attributes);
    }
    return (uintptr_t)lowest + MIN((size_t)STACK_RESERVE_BYTES, bytes / 2) + 1;
}

void error_check_stack(void) {
    if (!stack_floor) stack_floor = find_stack_floor();
    if ((uintptr_t)__builtin_frame_address(0) < stack_floor)
        error_raise("FAILED_TO_PARSE_TOO_COMPLEX", "The statement is nested too deeply. Split it into smaller parts.");
}
