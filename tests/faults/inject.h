/* Makes the C library fail. The test program defines malloc, open and the like itself, so the calls of miter and of its
 * libraries all come here, and miter has no hook of its own. */
#pragma once

#include <miter.h>
#include <stdbool.h>

typedef enum FaultKind {
    FAULT_MEMORY, /* An allocation fails. */
    FAULT_FILE,   /* A call on a file or folder fails. */
    FAULT_CANCEL, /* The session is cancelled, at an allocation or a call. */
} FaultKind;

typedef struct Fault {
    FaultKind kind;
    uint32_t point;        /* Which of the calls fails, from 1. With 0 they are only counted. */
    bool lasts;            /* All later ones fail too. */
    bool spares_libraries; /* Of the allocations, only those of miter's pool fail. */
} Fault;

typedef struct FaultReport {
    uint32_t point_count;
    const char *call; /* The first that failed, or NULL. */
} FaultReport;

/* Until fault_stop, on all threads. */
void fault_start(Fault fault, MiterSession *session);
FaultReport fault_stop(void);

/* Prints the stack at the first failure of each fault. */
extern bool fault_shows_stack;
