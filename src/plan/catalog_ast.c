#include "plan/catalog_ast.h"

#include <ctype.h>

#include "base/buffer.h"

const char *sql_name(Arena *arena, const char *name) {
    bool plain = name[0] && !isdigit((unsigned char)name[0]);
    for (const char *at = name; *at; at++)
        plain &= (unsigned char)*at < 0x80 && (isalnum((unsigned char)*at) || *at == '_');
    if (plain) return name;
    Buffer out = {arena};
    buffer_putc(&out, '`');
    for (; *name; name++) buffer_append(&out, *name == '`' ? "``" : name, *name == '`' ? 2 : 1);
    buffer_putc(&out, '`');
    return buffer_text(&out);
}

static void write_string(Buffer *out, const char *before, const char *text) {
    if (!text) return;
    buffer_printf(out, "%s'", before);
    for (; *text; text++) {
        if (*text == '\'' || *text == '\\') buffer_putc(out, '\\');
        buffer_putc(out, *text);
    }
    buffer_putc(out, '\'');
}

static void write_type(Buffer *out, const Type *type) {
    if (!type_is_nested(type)) {
        buffer_puts(out, type_sql(out->arena, type));
        return;
    }
    buffer_puts(out, type->id == TYPE_STRUCT ? "STRUCT<" : type->id == TYPE_MAP ? "MAP<" : "ARRAY<");
    list_each (field, type->fields) {
        if (field > type->fields.items) buffer_puts(out, ", ");
        if (type->id == TYPE_STRUCT) buffer_printf(out, "%s: ", sql_name(out->arena, field->name));
        write_type(out, field->type);
    }
    buffer_putc(out, '>');
}

static void write_columns(Buffer *out, ColumnDefinitionList columns) {
    list_each (column, columns) {
        buffer_printf(out, "%s\n  %s", column == columns.items ? " (" : ",", sql_name(out->arena, column->name));
        if (column->type) buffer_putc(out, ' ');
        if (column->max_length)
            buffer_printf(out, "VARCHAR(%u)", column->max_length);
        else if (column->type)
            write_type(out, column->type);
        write_string(out, " COMMENT ", column->comment);
    }
    if (columns.count) buffer_putc(out, ')');
}

static void write_names(Buffer *out, const char *clause, NameList names) {
    if (names.count == 0) return;
    buffer_printf(out, "\n%s (", clause);
    list_each (name, names) buffer_printf(out, "%s%s", name == names.items ? "" : ", ", sql_name(out->arena, *name));
    buffer_putc(out, ')');
}

static void write_options(Buffer *out, const char *clause, OptionList options) {
    if (options.count == 0) return;
    buffer_printf(out, "\n%s (", clause);
    list_each (option, options) {
        write_string(out, option == options.items ? "\n  " : ",\n  ", option->key);
        write_string(out, " = ", option->value);
    }
    buffer_putc(out, ')');
}

const char *definition_sql(Arena *arena, CatalogAction action, const char *name, const ObjectDefinition *definition,
                           const char *view_text) {
    Buffer out = {arena};
    bool is_database = action == CATALOG_CREATE_DATABASE;
    buffer_printf(&out, "CREATE %s %s", is_database ? "DATABASE" : view_text ? "VIEW" : "TABLE", name);
    write_columns(&out, definition->columns);
    if (definition->format) buffer_printf(&out, "\nUSING %s", definition->format);
    write_options(&out, "OPTIONS", definition->options);
    NameList partition_names = {0};
    list_each (column, definition->partition_columns) list_push(arena, &partition_names, column->name);
    write_names(&out, "PARTITIONED BY", partition_names);
    write_names(&out, "CLUSTERED BY", definition->bucket_columns);
    write_names(&out, "SORTED BY", definition->sort_columns);
    if (definition->bucket_count) buffer_printf(&out, "\nINTO %u BUCKETS", definition->bucket_count);
    write_string(&out, "\nCOMMENT ", definition->comment);
    write_string(&out, "\nLOCATION ", definition->location);
    write_options(&out, is_database ? "WITH DBPROPERTIES" : "TBLPROPERTIES", definition->properties);
    if (view_text) buffer_printf(&out, "\nAS %s", view_text);
    buffer_putc(&out, '\n');
    return buffer_text(&out);
}
