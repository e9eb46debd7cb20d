/* A gRPC server over plain HTTP/2, on loopback. Each connection has a thread that alone touches its socket, and each
 * call gets a thread of its own once its whole request has arrived, so a long query never holds up an interrupt. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdatomic.h>

#include "base/arena.h"

typedef enum GrpcStatus {
    GRPC_OK = 0,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAUTHENTICATED = 16,
} GrpcStatus;

/* The clients' own limit. */
#define GRPC_MAX_MESSAGE_BYTES ((size_t)128 << 20)

typedef struct Rpc Rpc;

/* Calls without the token are refused before their requests are kept. `handle` ends each call with rpc_finish. */
_Noreturn void grpc_serve(int listener, const char *token, void (*handle)(Rpc *rpc));

/* Such as /spark.connect.SparkConnectService/Config. */
const char *rpc_path(const Rpc *rpc);
/* The next request message, on the arena; NULL after the last. Raises for one that is malformed or nested too deeply.
 */
void *rpc_receive(Rpc *rpc, Arena *arena, const ProtobufCMessageDescriptor *descriptor);
/* Waits until the message before it is on its way. Raises if the client has gone. */
void rpc_send(Rpc *rpc, const void *message);
/* `details` is a google.rpc.Status, or NULL. Never raises. */
void rpc_finish(Rpc *rpc, GrpcStatus status, const char *message, const void *details);
/* Has the flag set when the client goes or the call is cancelled. NULL stops that. Returns the flag that it replaces.
 */
atomic_bool *rpc_watch(Rpc *rpc, atomic_bool *cancelled);
/* From any thread, before the call's handler has returned. */
void rpc_cancel(Rpc *rpc);
