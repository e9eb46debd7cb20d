/* Calls of one Spark Connect session. This file takes the place of connect/grpc.c, so no socket is needed. */
#include "calls.h"
#include "connect/request.h"

#define SESSION_ID "fuzz"

typedef struct Method {
    const char *path;
    const ProtobufCMessageDescriptor *request;
} Method;

#define METHOD(name, request)                                                                                          \
    { "/spark.connect.SparkConnectService/" name, &pb__##request##__descriptor }

/* Numbered from 1. */
static const Method methods[] = {
    METHOD("ExecutePlan", execute_request),    METHOD("AnalyzePlan", analyze_request),
    METHOD("Config", config_request),          METHOD("AddArtifacts", upload_request),
    METHOD("ArtifactStatus", status_request),  METHOD("Interrupt", interrupt_request),
    METHOD("ReleaseExecute", release_request), METHOD("ReleaseSession", release_request),
};

struct Rpc {
    const Method *method;
    const uint8_t *request; /* NULL once it has been received. */
    size_t length;
    Arena *scratch;
};

const ProtobufCMessageDescriptor *call_descriptor(uint64_t number) {
    return number - 1 < ARRAY_COUNT(methods) ? methods[number - 1].request : NULL;
}

int grpc_listen(uint16_t *port) {
    fuzz_fail("The target has no server.");
}

void grpc_serve(int listener, const char *token, void (*handle)(Rpc *rpc)) {
    fuzz_fail("The target has no server.");
}

const char *rpc_path(const Rpc *rpc) {
    return rpc->method->path;
}

void *rpc_receive(Rpc *rpc, Arena *arena, const ProtobufCMessageDescriptor *descriptor) {
    if (!rpc->request) return NULL;
    Pb__SessionOnly *message = message_unpack(arena, descriptor, rpc->request, rpc->length);
    rpc->request = NULL;
    message->session_id = SESSION_ID;
    return message;
}

void rpc_send(Rpc *rpc, const void *message) {
    message_pack(rpc->scratch, message);
    arena_reset(rpc->scratch);
}

void rpc_finish(Rpc *rpc, GrpcStatus status, const char *message, const void *details) {
    if (status != GRPC_OK) fuzz_check_error(message + strlen("["), message);
    if (details) protobuf_c_message_get_packed_size(details);
}

atomic_bool *rpc_watch(Rpc *rpc, atomic_bool *cancelled) {
    return fuzz_watch(cancelled);
}

void rpc_cancel(Rpc *rpc) {}

void fuzz_connect(FuzzInput *input) {
    static Option settings[] = {{"miter.threads", "1"}};
    clients_start((OptionList){settings, ARRAY_COUNT(settings)}, input->length % 2);
    Arena *scratch = arena_create(input->arena);
    const uint8_t *at = input->bytes;
    for (WireField call; wire_next(&at, input->bytes + input->length, &call);)
        if (call_descriptor(call.tag >> 3))
            handle_call(&(Rpc){&methods[(call.tag >> 3) - 1], call.value, (size_t)(call.end - call.value), scratch});
    handle_call(&(Rpc){&methods[ARRAY_COUNT(methods) - 1], (const uint8_t *)"", 0, scratch});
}
