#pragma once

#include "miter.h"
#include "session/session.h"

/* The result as an Arrow C stream, which then owns the execution. */
void arrow_stream_open(Execution *execution, struct ArrowArrayStream *stream);
