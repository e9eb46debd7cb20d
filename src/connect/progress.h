/* Tells the client how far a long query has come. Each parallel phase that is seen under way is a stage. */
#pragma once

#include "connect/request.h"

/* Sends progress messages for the queries that this thread runs, until the arena is released. */
void progress_report(Arena *holder, Rpc *rpc, const Pb__ExecuteRequest *message);
