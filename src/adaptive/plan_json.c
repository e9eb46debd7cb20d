/* {"final": nodes, "initial": nodes}. Nodes come before their inputs, and each names its parent by its place. A node
 * without "kind" is a line that only the printed plan has, such as an exchange. */
#include "adaptive/plan_json.h"

#include "adaptive/advice.h"
#include "exec/figures.h"

enum { MAX_NODES = 2000 };

typedef struct Writer {
    Query *query;
    Buffer out;
    bool has_figures, has_succeeded;
    uint32_t node_count;
    uint64_t total_nanos;
    ProfileRun run;
} Writer;

static void write_member(Buffer *out, const char *name, const char *text) {
    buffer_printf(out, ",\"%s\":", name);
    profile_write_text(out, text);
}

static void write_texts(Buffer *out, const char *name, NameList texts) {
    if (texts.count == 0) return;
    buffer_printf(out, ",\"%s\":", name);
    list_each (text, texts) {
        buffer_putc(out, text == texts.items ? '[' : ',');
        profile_write_text(out, *text);
    }
    buffer_putc(out, ']');
}

static void write_scan(Buffer *out, const ScanFigures *scan) {
    buffer_printf(out, ",\"scan\":{\"partitions\":[%lu,%lu],\"files\":[%lu,%lu],\"rowGroups\":[%lu,%lu],\"rows\":%lu}",
                  scan->partitions.read, scan->partitions.present, scan->files.read, scan->files.present,
                  scan->row_groups.read, scan->row_groups.present, scan->row_count);
}

static void write_partitions(Buffer *out, const PartitionFigures *figures) {
    buffer_puts(out, ",\"partitions\":[");
    list_each (size, figures->sizes)
        buffer_printf(out, "%s[%lu,%lu,%d]", size == figures->sizes.items ? "" : ",", size->bytes[0], size->bytes[1],
                      size->task);
    buffer_puts(out, "],\"hotKeys\":[");
    list_each (key, figures->hot_keys) {
        buffer_printf(out, "%s{\"partition\":%u,\"side\":%u,\"rows\":%lu,\"share\":%.4f",
                      key == figures->hot_keys.items ? "" : ",", key->partition, key->side, key->row_count, key->share);
        write_member(out, "value", key->value);
        buffer_putc(out, '}');
    }
    buffer_putc(out, ']');
}

static void write_metrics(Writer *writer, const Metrics *metrics, uint64_t row_count) {
    Buffer *out = &writer->out;
    buffer_printf(out, ",\"id\":%u,\"rows\":%lu,\"ms\":%.3f,\"memory\":%lu,\"spilled\":%lu", metrics->id, row_count,
                  (double)metrics->nanos / 1e6, (uint64_t)metrics->memory_bytes, (uint64_t)metrics->spilled_bytes);
    writer->run.spilled_bytes += metrics->spilled_bytes;
    write_texts(out, "notes", metrics->notes);
    if (metrics->scan) write_scan(out, metrics->scan);
    if (metrics->partitions) write_partitions(out, metrics->partitions);
}

static void write_figures(Writer *writer, const Step *step) {
    Buffer *out = &writer->out;
    if (!step->ran) return;
    write_metrics(writer, &step->metrics, step->row_count);
    NameList advice = step_advice(writer->query, out->arena, step, writer->total_nanos, writer->has_succeeded);
    writer->run.advice_count += advice.count;
    write_texts(out, "advice", advice);
}

static const char *kind_name(const Plan *plan) {
    switch (plan->kind) {
    case PLAN_RANGE:
    case PLAN_SCAN: return "scan";
    case PLAN_JOIN: return "join";
    case PLAN_AGGREGATE: return "aggregate";
    case PLAN_SORT:
    case PLAN_WINDOW: return "sort";
    default: return "other";
    }
}

static void write_kind(Buffer *out, const char *kind, double estimated_rows) {
    buffer_printf(out, ",\"kind\":\"%s\",\"estimated\":%.0f", kind, estimated_rows < 1e300 ? estimated_rows : 1e300);
}

static void write_node(Writer *writer, const TextTree *tree, int parent) {
    error_check_stack();
    Buffer *out = &writer->out;
    if (writer->node_count == MAX_NODES) return;
    int place = (int)writer->node_count++;
    buffer_printf(out, ",{\"parent\":%d", parent);
    write_member(out, "line", tree->line);
    const Step *step = tree->subject;
    if (step) {
        write_kind(out, kind_name(step->plan), step->plan->estimated_rows);
        if (step->plan->kind == PLAN_SCAN) write_member(out, "table", step->plan->table->name);
        if (writer->has_figures) write_figures(writer, step);
    }
    buffer_putc(out, '}');
    list_each (child, tree->children) write_node(writer, *child, place);
}

static uint64_t total_nanos(const TextTree *tree) {
    error_check_stack();
    const Step *step = tree->subject;
    uint64_t nanos = step ? step->metrics.nanos : 0;
    list_each (child, tree->children) nanos += total_nanos(*child);
    return nanos;
}

static void write_plan(Writer *writer, const PlanOutput *output, const Step *root, const TextTree *tree) {
    Buffer *out = &writer->out;
    buffer_puts(out, "[{\"parent\":-1");
    write_member(out, "line", output->line);
    write_kind(out, "other", root->plan->estimated_rows);
    if (writer->has_figures) write_metrics(writer, &output->metrics, root->row_count);
    buffer_putc(out, '}');
    writer->node_count = 1;
    write_node(writer, tree, 0);
    buffer_putc(out, ']');
}

ProfileRun plan_json(Query *query, Arena *scratch, const PlanOutput *output, Step *root, const TextTree *initial,
                     RunState state) {
    const TextTree *final = explain_step(query, scratch, root, DETAIL_AS_RUN);
    Writer writer = {
        query, {scratch}, true, state == RUN_SUCCEEDED, .total_nanos = output->metrics.nanos + total_nanos(final)};
    buffer_puts(&writer.out, "{\"final\":");
    write_plan(&writer, output, root, final);
    buffer_printf(&writer.out, ",\"isCut\":%s,\"initial\":", writer.node_count == MAX_NODES ? "true" : "false");
    writer.has_figures = false;
    write_plan(&writer, output, root, initial);
    buffer_putc(&writer.out, '}');
    writer.run.json = buffer_text(&writer.out);
    writer.run.is_over = state != RUN_GOING;
    writer.run.row_count = root->row_count;
    return writer.run;
}
