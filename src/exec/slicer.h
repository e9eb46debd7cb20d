/* Keeps the arrays that sequence() and array_repeat() build for one batch small, by passing on fewer rows at a time. */
#pragma once

#include "exec/exec.h"

/* A sink to put before that of the node; `next` itself unless the node calls such a function. */
Sink *slicer_create(Exec *exec, const Plan *node, Sink *next);
