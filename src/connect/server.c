/* Start-up, the way from a call to its handler, and the calls that need no plan. */
#include "connect/server.h"

#include <errno.h>
#include <libdeflate.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/loopback.h"
#include "base/memory.h"
#include "connect/request.h"
#include "profile/page.h"
#include "profile/page_server.h"
#include "profile/profile.h"
#include "profile/progress_bar.h"

#define SERVICE "/spark.connect.SparkConnectService/"
#define CACHE_PREFIX "cache/"

enum { IDLE_SECONDS = 2 };

static void add_pair(Request *request, Pb__ConfigResponse *response, const char *key, const char *value) {
    Pb__Pair *pair = response->pairs[response->n_pairs++] = NEW(request, Pair, pair);
    pair->key = (char *)key;
    pair->has_case = value ? PB__PAIR__HAS_VALUE : PB__PAIR__HAS__NOT_SET;
    pair->value = (char *)value;
}

static void answer_keys(Request *request, const Pb__ConfigRequest__Operation *operation, Pb__ConfigResponse *response) {
    NameList keys = message_names(operation->get->items, operation->get->n_items);
    response->pairs = arena_array(request->arena, Pb__Pair *, keys.count);
    list_each (key, keys) {
        const char *value = config_get(request->arena, &request->execution->config, *key);
        if (!value && operation->kind_case == PB__CONFIG_REQUEST__OPERATION__KIND_GET)
            error_raise("SQL_CONF_NOT_FOUND",
                        "The SQL config \"%s\" cannot be found. Please verify that the config exists.%s", *key,
                        config_hint(request->arena, *key));
        if (operation->kind_case == PB__CONFIG_REQUEST__OPERATION__KIND_IS_MODIFIABLE) value = value ? "true" : "false";
        if (operation->kind_case == PB__CONFIG_REQUEST__OPERATION__KIND_UNSET)
            session_set(request->client->session, *key, NULL);
        else
            add_pair(request, response, *key, value);
    }
}

/* A refused setting is an error even where the client asks for silence, as it does for a builder's options. */
static void answer_pairs(Request *request, const Pb__ConfigRequest__Operation *operation,
                         Pb__ConfigResponse *response) {
    response->pairs = arena_array(request->arena, Pb__Pair *, operation->set->n_items);
    for (size_t i = 0; i < operation->set->n_items; i++) {
        const Pb__Pair *pair = operation->set->items[i];
        const char *value = pair->has_case ? pair->value : NULL;
        if (operation->kind_case == PB__CONFIG_REQUEST__OPERATION__KIND_SET) {
            session_set(request->client->session, pair->key, value);
            continue;
        }
        list_each (given, request->execution->config.given)
            if (strcmp(given->key, pair->key) == 0) value = given->value;
        add_pair(request, response, pair->key, value);
    }
}

static void handle_config(Request *request, const Pb__ConfigRequest *message) {
    const Pb__ConfigRequest__Operation *operation = message->operation;
    Pb__ConfigResponse *response = NEW(request, ConfigResponse, config_response);
    response->session_id = message->session_id;
    if (!operation || !operation->kind_case) message_reject("A Config request has no operation.");
    if (operation->kind_case == PB__CONFIG_REQUEST__OPERATION__KIND_GET_ALL) {
        OptionList given = request->execution->config.given;
        size_t length = strlen(operation->get_all->value);
        response->pairs = arena_array(request->arena, Pb__Pair *, given.count);
        list_each (option, given)
            if (strncmp(option->key, operation->get_all->value, length) == 0)
                add_pair(request, response, option->key + length, option->value);
    } else if (operation->set->base.descriptor == &pb__pairs__descriptor) {
        answer_pairs(request, operation, response);
    } else {
        answer_keys(request, operation, response);
    }
    rpc_send(request->rpc, response);
}

static void append_chunk(Buffer *content, const Pb__UploadRequest__Chunk *chunk) {
    if (!chunk || libdeflate_crc32(0, chunk->data.data, chunk->data.len) != chunk->crc)
        message_reject("An upload arrived damaged.");
    buffer_append(content, chunk->data.data, chunk->data.len);
}

/* Takes further chunks from the call until there are total_bytes. The name is only a key, never a path. */
static void store_upload(Request *request, const char *name, const Pb__UploadRequest__Chunk *first,
                         int64_t total_bytes) {
    if (strncmp(name, CACHE_PREFIX, strlen(CACHE_PREFIX)) != 0)
        error_raise("UNSUPPORTED_FEATURE",
                    "miter does not support the artifact `%s`. Put modules on the server's "
                    "PYTHONPATH, or use `miter run --py-files`.",
                    name);
    Definition *upload = definition_create(request->arena);
    Arena *scratch = arena_create(request->arena);
    Buffer content = {scratch};
    append_chunk(&content, first);
    while ((int64_t)content.length < total_bytes) {
        const Pb__UploadRequest *next = rpc_receive(request->rpc, scratch, &pb__upload_request__descriptor);
        append_chunk(&content, next && next->kind_case == PB__UPLOAD_REQUEST__KIND_CHUNK ? next->chunk : NULL);
    }
    const char *text = buffer_text(&content);
    ProtobufCBinaryData *bytes = arena_new(upload->arena, ProtobufCBinaryData);
    *bytes = (ProtobufCBinaryData){content.length, arena_copy(upload->arena, text, content.length + 1)};
    upload->payload = bytes;
    views_put(&request->client->uploads, name + strlen(CACHE_PREFIX), upload, true);
    arena_destroy(scratch);
}

static void handle_upload(Request *request, const Pb__UploadRequest *message) {
    Pb__UploadResponse *response = NEW(request, UploadResponse, upload_response);
    response->session_id = message->session_id;
    for (; message; message = rpc_receive(request->rpc, request->arena, &pb__upload_request__descriptor)) {
        if (message->kind_case == PB__UPLOAD_REQUEST__KIND_BEGIN) {
            store_upload(request, message->begin->name, message->begin->chunk, message->begin->total_bytes);
            continue;
        }
        if (message->kind_case != PB__UPLOAD_REQUEST__KIND_BATCH) message_reject("A chunk belongs to no upload.");
        for (size_t i = 0; i < message->batch->n_artifacts; i++)
            store_upload(request, message->batch->artifacts[i]->name, message->batch->artifacts[i]->chunk, 0);
    }
    rpc_send(request->rpc, response);
}

static void handle_status(Request *request, const Pb__StatusRequest *message) {
    Pb__StatusResponse *response = NEW(request, StatusResponse, status_response);
    response->session_id = message->session_id;
    response->entries = arena_array(request->arena, Pb__StatusResponse__Entry *, message->n_names);
    for (size_t i = 0; i < message->n_names; i++) {
        Pb__StatusResponse__Entry *entry = response->entries[response->n_entries++] =
            NEW(request, StatusResponse__Entry, status_response__entry);
        entry->name = message->names[i];
        entry->exists = NEW(request, Flag, flag);
        entry->exists->value =
            strncmp(entry->name, CACHE_PREFIX, strlen(CACHE_PREFIX)) == 0 &&
            views_find(&request->client->uploads, request->arena, entry->name + strlen(CACHE_PREFIX));
    }
    rpc_send(request->rpc, response);
}

static void handle_interrupt(Request *request, const Pb__InterruptRequest *message) {
    if (!message->kind) message_reject("An Interrupt request does not say what to interrupt.");
    NameList ids =
        client_interrupt(request->arena, request->client,
                         message->kind == PB__INTERRUPT_REQUEST__KIND__OPERATION ? message->operation_id : NULL,
                         message->kind == PB__INTERRUPT_REQUEST__KIND__TAG ? message->tag : NULL);
    Pb__InterruptResponse *response = NEW(request, InterruptResponse, interrupt_response);
    response->session_id = message->session_id;
    response->n_operation_ids = ids.count;
    response->operation_ids = (char **)ids.items;
    rpc_send(request->rpc, response);
}

/* No response is kept for replay, so releasing some of them means nothing. */
static void handle_release(Request *request, const Pb__ReleaseRequest *message, bool whole_session) {
    Client *client = request->client = client_find(request->arena, message->session_id, false);
    if (client && whole_session)
        client_release(client);
    else if (client && message->all)
        client_interrupt(request->arena, client, message->operation_id, NULL);
    Pb__SessionOnly *response = NEW(request, SessionOnly, session_only);
    response->session_id = message->session_id;
    rpc_send(request->rpc, response);
}

static const void *receive(Request *request, const ProtobufCMessageDescriptor *descriptor) {
    const void *message = rpc_receive(request->rpc, request->messages->arena, descriptor);
    if (!message) message_reject("The call has no request.");
    return message;
}

/* Also finds the session, and begins an execution in it. */
static const void *open_request(Request *request, const ProtobufCMessageDescriptor *descriptor) {
    const Pb__SessionOnly *message = receive(request, descriptor);
    request->client = client_find(request->arena, message->session_id, true);
    Error error;
    request->execution = execution_begin(request->client->session, &error);
    if (!request->execution) error_rethrow(&error);
    definition_hold(request->execution->syntax->arena, request->messages);
    rpc_watch(request->rpc, &request->execution->query.cancelled);
    return message;
}

static bool calls(const Request *request, const char *method) {
    const char *path = rpc_path(request->rpc);
    return strncmp(path, SERVICE, strlen(SERVICE)) == 0 && strcmp(path + strlen(SERVICE), method) == 0;
}

static void dispatch(void *argument) {
    Request *request = argument;
    request->arena = arena_create(NULL);
    request->messages = definition_create(request->arena);
    if (calls(request, "ExecutePlan"))
        handle_execute(request, open_request(request, &pb__execute_request__descriptor));
    else if (calls(request, "AnalyzePlan"))
        handle_analyze(request, open_request(request, &pb__analyze_request__descriptor));
    else if (calls(request, "Config"))
        handle_config(request, open_request(request, &pb__config_request__descriptor));
    else if (calls(request, "AddArtifacts"))
        handle_upload(request, open_request(request, &pb__upload_request__descriptor));
    else if (calls(request, "ArtifactStatus"))
        handle_status(request, open_request(request, &pb__status_request__descriptor));
    else if (calls(request, "Interrupt"))
        handle_interrupt(request, open_request(request, &pb__interrupt_request__descriptor));
    else if (calls(request, "ReleaseExecute") || calls(request, "ReleaseSession"))
        handle_release(request, receive(request, &pb__release_request__descriptor), calls(request, "ReleaseSession"));
    else if (calls(request, "ReattachExecute"))
        error_raise("INVALID_CURSOR.NOT_REATTACHABLE",
                    "The connection was lost, which cancelled the query. miter does not resume one.");
    else
        error_raise("UNSUPPORTED_FEATURE", "miter does not support the call %s.", rpc_path(request->rpc));
}

static atomic_uint calls_begun, calls_ended;

void handle_call(Rpc *rpc) {
    calls_begun++;
    Request request = {rpc};
    Error error;
    bool succeeded = error_catch(dispatch, &request, &error);
    if (request.execution)
        profile_end(&request.execution->query, succeeded ? NULL : &error, !calls(&request, "ExecutePlan"));
    if (succeeded)
        rpc_finish(rpc, GRPC_OK, "", NULL);
    else
        status_send(rpc, &error, request.execution && request.execution->has_run);
    rpc_watch(rpc, NULL);
    execution_end(request.execution);
    arena_destroy(request.arena);
    calls_ended++;
}

/* Fresh pages are slow, so a busy server keeps those that it has freed. */
static void *trim_when_idle(void *unused) {
    for (uint32_t seen = 0, trimmed = 0;; sleep(IDLE_SECONDS)) {
        uint32_t begun = calls_begun;
        if (begun == seen && begun == calls_ended && begun != trimmed) {
            memory_trim();
            malloc_trim(0);
            trimmed = begun;
        }
        seen = begun;
    }
    return NULL;
}

typedef struct Ending {
    const char *profile_path;
    int profile_file;
} Ending;

static void write_profile(void *argument) {
    const Ending *ending = argument;
    if (ending->profile_path) page_file_finish(ending->profile_file, ending->profile_path);
}

/* Spill files have no names and staged writes are cleared by the next writer, so there is nothing to tidy. */
static void *end_with_input(void *ending) {
    char byte = 0;
    while (read(STDIN_FILENO, &byte, 1) > 0) continue;
    progress_bar_erase();
    Error error;
    if (!error_catch(write_profile, ending, &error)) fprintf(stderr, "[%s] %s\n", error.class_name, error.message);
    if (getpgrp() == getpid()) kill(0, SIGKILL); /* Its Python workers too, which may be busy. */
    _exit(EXIT_SUCCESS);
}

/* A private server's owner reads both from standard output, and decides what its user sees. */
static void print_addresses(const ServerOptions *options, const char *token, const char *link) {
    if (link && !options->is_private) fprintf(stderr, "Profile page: %s\n", link);
    printf("sc://localhost:%u%s%s\n", options->port, options->token ? "" : "/;token=", options->token ? "" : token);
    if (options->is_private) printf("%s\n", link ? link : "");
    fflush(stdout);
}

void server_run(Arena *arena, ServerOptions options) {
    config_make(arena, options.settings);
    clients_start(options.settings, options.is_private);
    int listener = loopback_listen(&options.port);
    if (listener < 0) error_raise("FAILED_TO_LISTEN", "Cannot listen on port %u: %s.", options.port, strerror(errno));
    const char *token = options.token ? options.token : token_make(arena);
    Ending ending = {options.profile_path, options.profile_path ? page_file_open(options.profile_path) : -1};
    if (options.is_private) progress_bar_start();
    print_addresses(&options, token, page_server_start(arena, options.settings, token));
    pthread_t thread;
    if (pthread_create(&thread, NULL, trim_when_idle, NULL) != 0 ||
        (options.is_private && pthread_create(&thread, NULL, end_with_input, &ending) != 0))
        error_raise("FAILED_TO_LISTEN", "Cannot start a thread.");
    /* What Python functions print must not fill a pipe that nobody reads. */
    if (options.is_private) dup2(STDERR_FILENO, STDOUT_FILENO);
    signal(SIGPIPE, SIG_IGN);
    grpc_serve(listener, token, handle_call);
}
