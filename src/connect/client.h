/* The server's sessions. A client invents its session's id, and the first request that bears it opens the session. */
#pragma once

#include "connect/grpc.h"
#include "session/session.h"

typedef struct Client {
    Arena *arena;
    const char *id;
    uint64_t number; /* Never given to another. */
    Session *session;
    /* Each Definition has a relation, or a payload. */
    ViewSet frames;      /* DataFrames that the server keeps, by the id that it gave them. */
    ViewSet uploads;     /* The payload is a ProtobufCBinaryData. */
    ViewSet levels;      /* The Pb__StorageLevel of each cached DataFrame. */
    ViewSet final_plans; /* The text of the plans by which the latest DataFrames were collected. */

    /* Under the lock of all clients. */
    uint32_t references;
    int64_t last_use_nanos;
    struct Operation *operations;
    struct Client *next;
} Client;

/* A running ExecutePlan. */
typedef struct Operation {
    Rpc *rpc;
    const char *id;
    NameList tags;
    Client *client;
    struct Operation *next;
} Operation;

/* Called once. New sessions start with the settings. Those of a private server never expire. */
void clients_start(OptionList settings, bool is_private);
bool server_is_private(void);

/* Lasts as long as the arena, even if it is released meanwhile. NULL if there is none and it is not to be opened. */
Client *client_find(Arena *holder, const char *id, bool opens);
/* Cancels its operations, and makes its id free again. */
void client_release(Client *client);

/* Until the arena is released. */
void client_add_operation(Arena *holder, Operation *operation);
/* Cancels the operations with this id, or this tag, or all if both are NULL. Returns their ids. */
NameList client_interrupt(Arena *arena, Client *client, const char *id, const char *tag);
