/* The Python processes that the engine starts, and the sockets to them. */
#pragma once

#include <sys/types.h>

#include "base/query.h"

typedef struct PythonProcess {
    pid_t pid;
    int socket; /* Its other end is the process's descriptor 3. */
} PythonProcess;

/* Runs a module in the Python that PYSPARK_PYTHON names. `socket_type` is as for socketpair. */
PythonProcess python_process_start(const char *module, int socket_type);

/* Sends or receives all the bytes, and raises if the query is cancelled meanwhile. False if the other end has gone. */
bool socket_transfer(const Query *query, int socket, void *bytes, size_t length, bool sends);
