/* One call of SparkConnectService, and the parts that answer it. */
#pragma once

#include "calls.pb-c.h"
#include "connect/client.h"
#include "connect/message.h"

typedef struct Request {
    Rpc *rpc;
    Arena *arena;         /* For as long as the call. */
    Definition *messages; /* They are unpacked on its arena, so that syntax trees may point into them. */
    Client *client;
    Execution *execution;
} Request;

/* A new message on the request's arena: NEW(request, Text, text). */
#define NEW(request, Name, name) ((Pb__##Name *)message_new((request)->arena, &pb__##name##__descriptor))

/* Answers a call of any kind, and ends it. Never raises. */
void handle_call(Rpc *rpc);
void handle_analyze(Request *request, const Pb__AnalyzeRequest *message);
void handle_execute(Request *request, const Pb__ExecuteRequest *message);

/* Runs a command, and adds what it gives to the response. */
void run_plan_command(Request *request, const Pb__Command *command, Pb__ExecuteResponse *response);
/* Leaves the answer as the execution's result. */
void run_catalog_call(Request *request, const Pb__Rel *rel);
/* What createTable returns is the call itself, which reads the table once it has run. The table's name then; else NULL.
 */
const char *created_table(Request *request, const Pb__Rel *rel);

/* Ends the call with the error, in the form from which the client picks its exception. */
void status_send(Rpc *rpc, const Error *error, bool has_run);
