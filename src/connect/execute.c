/* ExecutePlan. The query runs to its end, and its pages then go out as Arrow, as fast as the client reads them. */
#include "connect/convert.h"
#include "connect/progress.h"
#include "exec/pages.h"
#include "format/arrow_ipc.h"
#include "profile/profile.h"
#include "session/commands.h"
#include "session/show.h"
#include "vector/builder.h"

enum {
    BATCH_BYTES = 4 << 20,  /* The client answers each message with a call of its own, so pages are joined. */
    CHUNK_BYTES = 64 << 20, /* A batch that is larger is cut into messages. */
    MAX_FINAL_PLANS = 64,
};

typedef struct Stream {
    Request *request;
    const Pb__ExecuteRequest *message;
    Pb__ExecuteResponse response; /* What is set in it goes out with the next message. */
    bool reattachable, allows_chunks;
    uint32_t sent_count;
    int64_t sent_rows;
} Stream;

static void send_response(Stream *stream) {
    Pb__ExecuteResponse *response = &stream->response;
    response->session_id = stream->message->session_id;
    response->operation_id = stream->message->operation_id;
    response->response_id = arena_printf(stream->request->arena, "%u", ++stream->sent_count);
    rpc_send(stream->request->rpc, response);
    pb__execute_response__init(response);
}

static void send_batch(Stream *stream, Arena *scratch, FieldList fields, const Batch *rows) {
    Buffer bytes = {scratch};
    arrow_ipc_write(&bytes, scratch, fields, rows);
    Pb__ExecuteResponse__Batch batch = PB__EXECUTE_RESPONSE__BATCH__INIT;
    batch.row_count = rows->row_count;
    batch.start_offset = stream->sent_rows;
    size_t chunk_bytes = stream->allows_chunks ? CHUNK_BYTES : bytes.length;
    if (bytes.length > chunk_bytes) {
        batch.has_index_case = PB__EXECUTE_RESPONSE__BATCH__HAS_INDEX_CHUNK_INDEX;
        batch.chunk_count = (int64_t)DIVIDE_UP(bytes.length, chunk_bytes);
    }
    for (size_t offset = 0; offset < bytes.length; offset += chunk_bytes, batch.chunk_index++) {
        batch.data = (ProtobufCBinaryData){MIN(chunk_bytes, bytes.length - offset), (uint8_t *)bytes.data + offset};
        stream->response.batch = &batch;
        send_response(stream);
    }
    stream->sent_rows += rows->row_count;
}

/* Pages first to end - 1 of the result as one batch, which is empty if they are none. */
static const Batch *join_pages(const Execution *execution, Arena *arena, uint32_t first, uint32_t end) {
    if (end == first + 1) return execution_page(execution, arena, first);
    Batch *joined = batch_new(arena, execution->columns.count, 0);
    const Batch **pages = arena_array(arena, const Batch *, end - first);
    for (uint32_t page = first; page < end; page++) {
        pages[page - first] = execution_page(execution, arena, page);
        joined->row_count += pages[page - first]->row_count;
    }
    for (uint32_t column = 0; column < joined->column_count; column++) {
        VectorBuilder *builder = builder_create(arena, execution->columns.items[column].type, joined->row_count);
        for (uint32_t i = 0; i < end - first; i++)
            builder_append(builder, pages[i]->columns[column], 0, pages[i]->row_count);
        joined->columns[column] = builder_finish(builder);
    }
    return joined;
}

static uint32_t end_of_batch(const Execution *execution, uint32_t first) {
    if (execution->batch) return execution->page_count;
    uint32_t end = first;
    for (size_t bytes = 0; end < execution->page_count && bytes < BATCH_BYTES; end++)
        bytes += execution->rows->pages.items[end]->bytes + execution->rows->pages.items[end]->row_count;
    return end;
}

static void send_result(Stream *stream) {
    Request *request = stream->request;
    const Execution *execution = request->execution;
    FieldList fields = columns_fields(request->arena, execution->columns);
    stream->response.schema = type_message(request->arena, type_struct(request->arena, fields));
    Arena *scratch = arena_create(request->arena);
    uint32_t first = 0;
    do {
        uint32_t end = end_of_batch(execution, first);
        send_batch(stream, scratch, fields, join_pages(execution, scratch, first, end));
        arena_reset(scratch);
        first = end;
    } while (first < execution->page_count);
}

static void run_show(const Converter *converter, const Pb__Rel__Show *show, bool as_html) {
    Execution *execution = converter->request->execution;
    int64_t rows = MAX(show->rows, 0);
    execution_collect(
        execution,
        execution_analyze(execution, limit_over(converter->arena, convert_rel(converter, show->input), rows + 1)));
    Buffer text = {execution->query.arena};
    ShowOptions options = {(uint64_t)rows, (uint32_t)MAX(show->truncate, 0), show->vertical, .null_text = "NULL"};
    (as_html ? show_html : show_table)(&text, execution, &options);
    command_set_result(execution, as_html ? "html_string" : "show_string", (NameList){(const char *[]){""}, 1});
    *(String *)execution->batch->columns[0]->values = string_copy(text.arena, text.data, text.length);
}

/* So that explain() after an action shows the plan as it ran. */
static void keep_final_plan(Request *request, const Pb__Rel *root) {
    ViewSet *plans = &request->client->final_plans;
    if (!root->common || !root->common->has_case) return;
    if (views_names(plans, request->arena).count >= MAX_FINAL_PLANS) views_clear(plans);
    Definition *plan = definition_create(request->arena);
    plan->payload = arena_strdup(plan->arena, request->execution->final_plan);
    views_put(plans, cache_name(request->arena, root), plan, true);
}

static void run_plan(Execution *execution, const void *argument) {
    Stream *stream = (Stream *)argument;
    const Pb__Plan *plan = stream->message->plan;
    Converter converter = converter_start(stream->request);
    if (plan->kind_case == PB__PLAN__KIND_COMMAND) {
        run_plan_command(stream->request, plan->command, &stream->response);
    } else if (plan->kind_case != PB__PLAN__KIND_ROOT) {
        message_refuse(plan, plan->kind_case);
    } else if (plan->root->kind_case == PB__REL__KIND_CATALOG && !created_table(stream->request, plan->root)) {
        run_catalog_call(stream->request, plan->root);
    } else if (plan->root->kind_case == PB__REL__KIND_SHOW || plan->root->kind_case == PB__REL__KIND_HTML) {
        run_show(&converter, plan->root->show, plan->root->kind_case == PB__REL__KIND_HTML);
    } else {
        const Plan *analyzed = execution_analyze(execution, convert_rel(&converter, plan->root));
        execution->keeps_final_plan = true;
        execution_collect(execution, analyzed);
        keep_final_plan(stream->request, plan->root);
    }
}

/* miter's Python package says in a tag which line of the job asked. */
static void label_profile(Profile *profile, const Pb__ExecuteRequest *message) {
    static const char prefix[] = "miter.label=";
    for (size_t i = 0; i < message->n_tags; i++)
        if (strncmp(message->tags[i], prefix, strlen(prefix)) == 0)
            profile_set_label(profile, message->tags[i] + strlen(prefix));
}

void handle_execute(Request *request, const Pb__ExecuteRequest *message) {
    if (!message->plan) message_reject("An ExecutePlan request has no plan.");
    Stream stream = {request, message, PB__EXECUTE_RESPONSE__INIT};
    for (size_t i = 0; i < message->n_options; i++) {
        const Pb__ExecuteRequest__Option *option = message->options[i];
        stream.reattachable |= option->reattachable && option->reattachable->value;
        stream.allows_chunks |= option->allows_chunks && option->allows_chunks->value;
    }
    Operation *operation = arena_new(request->arena, Operation);
    *operation = (Operation){request->rpc, message->operation_id, message_names(message->tags, message->n_tags),
                             request->client};
    Arena *while_running = arena_create(request->arena);
    client_add_operation(while_running, operation);
    progress_report(while_running, request->rpc, message);

    execution_profile(request->execution);
    label_profile(request->execution->query.profile, message);
    execution_attempt(request->execution, run_plan, &stream);
    profile_end(&request->execution->query, NULL, request->execution->only_plans && !request->execution->has_run);
    if (message->plan->kind_case == PB__PLAN__KIND_ROOT)
        send_result(&stream);
    else if (stream.response.sql_result || stream.response.checkpoint || !stream.reattachable)
        send_response(&stream);
    arena_destroy(while_running);
    stream.response.complete = NEW(request, Ignored, ignored);
    if (stream.reattachable) send_response(&stream);
}
