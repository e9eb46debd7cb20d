/* EXPLAIN FORMATTED: a tree of bare operator names, numbered from the leaves, and then a block for each. */
#include "adaptive/explain.h"

static void number_nodes(TextTree *tree, uint32_t *last_number, Buffer *blocks) {
    error_check_stack();
    list_each (child, tree->children) number_nodes(*child, last_number, blocks);
    Arena *arena = blocks->arena;
    bool is_scan = strncmp(tree->line, "FileScan ", strlen("FileScan ")) == 0;
    const char *line = tree->line + (is_scan ? strlen("File") : 0);
    size_t name_length = is_scan ? strcspn(line, "[") : strcspn(line, " ([");
    const char *name = arena_strndup(arena, line, name_length), *rest = line + name_length + (line[name_length] == ' ');
    const char *join_type = "";
    buffer_printf(blocks, "\n(%u) %s\n", ++*last_number, name);
    list_each (detail, tree->notes) {
        buffer_printf(blocks, "%s\n", *detail);
        if (strncmp(*detail, JOIN_TYPE_LABEL, strlen(JOIN_TYPE_LABEL)) == 0)
            join_type = *detail + strlen(JOIN_TYPE_LABEL);
    }
    if (*rest && !*join_type)
        buffer_printf(blocks, "%s %s\n", strcmp(name, "Filter") ? "Arguments:" : "Condition :", rest);
    tree->line = arena_printf(arena, "%s%s (%u)", name, join_type, *last_number);
    tree->notes = (NameList){0};
}

void explain_print_formatted(Buffer *out, TextTree *tree) {
    Buffer blocks = {out->arena};
    uint32_t last_number = 0;
    number_nodes(tree, &last_number, &blocks);
    text_tree_print(out, tree);
    buffer_printf(out, "\n%s", buffer_text(&blocks));
}
