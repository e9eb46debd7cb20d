/* The statements of plan/catalog_ast.h. */
#include "parser/grammar.h"
#include "plan/catalog_ast.h"

/* As in Spark. */
enum { MAX_BUCKETS = 100000 };

typedef struct Reading {
    Parser *parser;
    Statement *statement;
    CatalogStatement *catalog;
} Reading;

static ColumnDefinition read_column(Parser *parser, bool needs_type) {
    ColumnDefinition column = {.name = read_name(parser)};
    if (!needs_type && next_is(parser, "(")) parser_refuse(parser, "partitioning by a function");
    if (next_is(parser, "CHAR|CHARACTER ("))
        parser_refuse(parser, "CHAR columns, which compare with padding; use VARCHAR or STRING");
    if (take(parser, "VARCHAR (")) {
        int64_t length = read_integer(parser);
        if (length < 1 || length > INT32_MAX) parser_refuse(parser, "a VARCHAR of this length");
        column.max_length = (uint32_t)length;
        column.type = type_of(TYPE_STRING);
        expect(parser, ")");
    } else if (needs_type || !next_is(parser, ",|)|COMMENT")) {
        column.type = read_type(parser);
    }
    for (;;) {
        if (next_is(parser, "DEFAULT|GENERATED")) parser_refuse(parser, "default values and generated columns");
        if (take(parser, "COMMENT"))
            column.comment = read_string(parser);
        else if (!take(parser, "NOT NULL")) /* Spark drops it for tables of files. */
            return column;
    }
}

static ColumnDefinitionList read_columns(Parser *parser, bool need_types) {
    ColumnDefinitionList columns = {0};
    expect(parser, "(");
    do list_push(parser->arena, &columns, read_column(parser, need_types));
    while (take(parser, ","));
    expect(parser, ")");
    return columns;
}

static void read_buckets(Parser *parser, ObjectDefinition *definition) {
    definition->bucket_columns = read_names(parser);
    if (take(parser, "SORTED BY (")) {
        do {
            list_push(parser->arena, &definition->sort_columns, read_name(parser));
            take(parser, "ASC");
        } while (take(parser, ","));
        expect(parser, ")");
    }
    expect(parser, "INTO");
    const Token *token = parser->token;
    int64_t count = read_integer(parser);
    if (count < 1 || count > MAX_BUCKETS)
        parser_raise(parser, token, "INVALID_BUCKET_COUNT", "The number of buckets must be from 1 to %d.", MAX_BUCKETS);
    definition->bucket_count = (uint32_t)count;
    expect(parser, "BUCKETS");
}

static bool read_format(Parser *parser, ObjectDefinition *definition) {
    if (next_is(parser, "ROW FORMAT") || next_is(parser, "STORED BY") || next_is(parser, "STORED AS INPUTFORMAT"))
        parser_refuse(parser, "Hive's row formats and storage handlers; write USING parquet or USING csv");
    if (!take(parser, "USING") && !take(parser, "STORED AS")) return false;
    definition->is_hive = token_match(parser->token - 1, "AS");
    const Token *first = parser->token;
    NameList format = read_qualified_name(parser);
    definition->format = format.count == 1 ? format.items[0] : parser_text_since(parser, first);
    return true;
}

/* Takes a clause's keywords, and refuses to take them twice. */
static bool take_once(Parser *parser, const char *phrase, bool seen) {
    if (seen && next_is(parser, phrase))
        parser_raise(parser, parser->token, "DUPLICATE_CLAUSES", "Found duplicate clauses: %s.", phrase);
    return take(parser, phrase);
}

static void read_table_clauses(Parser *parser, ObjectDefinition *definition) {
    for (;;) {
        if (next_is(parser, "CLUSTER|SKEWED BY"))
            parser_refuse(parser, "CLUSTER BY or SKEWED BY in a table's definition");
        if (take_once(parser, "OPTIONS", definition->options.count))
            definition->options = read_options(parser);
        else if (take_once(parser, "PARTITIONED BY", definition->partition_columns.count))
            definition->partition_columns = read_columns(parser, false);
        else if (take_once(parser, "CLUSTERED BY", definition->bucket_count))
            read_buckets(parser, definition);
        else if (take_once(parser, "LOCATION", definition->location))
            definition->location = read_string(parser);
        else if (take_once(parser, "COMMENT", definition->comment))
            definition->comment = read_string(parser);
        else if (take_once(parser, "TBLPROPERTIES", definition->properties.count))
            definition->properties = read_options(parser);
        else if (definition->format || !read_format(parser, definition))
            return;
    }
}

static void read_source_query(Reading reading) {
    Parser *parser = reading.parser;
    const Token *first = parser->token;
    reading.statement->query = read_query(parser);
    reading.statement->query_text = parser_text_since(parser, first);
    reading.statement->table_names = parser->table_names;
}

/* Sets the action, and reads the name that follows. */
static void read_subject(Reading reading, CatalogAction action) {
    reading.catalog->action = action;
    reading.statement->name = read_qualified_name(reading.parser);
}

static void read_create_table(Reading reading) {
    Parser *parser = reading.parser;
    reading.statement->if_not_exists = take(parser, "IF NOT EXISTS");
    read_subject(reading, CATALOG_CREATE_TABLE);
    if (take(parser, "LIKE"))
        reading.catalog->like = read_qualified_name(parser);
    else if (next_is(parser, "(") && !next_is(parser, "( SELECT|WITH|("))
        reading.catalog->definition.columns = read_columns(parser, true);
    read_table_clauses(parser, &reading.catalog->definition);
    if (!reading.catalog->like.count && (take(parser, "AS") || query_starts_at(parser->token)))
        read_source_query(reading);
}

static void read_create_view(Reading reading) {
    Parser *parser = reading.parser;
    ObjectDefinition *definition = &reading.catalog->definition;
    reading.statement->if_not_exists = take(parser, "IF NOT EXISTS");
    read_subject(reading, CATALOG_CREATE_VIEW);
    if (take(parser, "(")) {
        do {
            ColumnDefinition column = {.name = read_name(parser)};
            if (take(parser, "COMMENT")) column.comment = read_string(parser);
            list_push(parser->arena, &definition->columns, column);
        } while (take(parser, ","));
        expect(parser, ")");
    }
    while (!take(parser, "AS")) {
        if (take_once(parser, "COMMENT", definition->comment))
            definition->comment = read_string(parser);
        else if (take_once(parser, "TBLPROPERTIES", definition->properties.count))
            definition->properties = read_options(parser);
        else
            parser_fail(parser, "AS");
    }
    read_source_query(reading);
}

static void read_create_database(Reading reading) {
    Parser *parser = reading.parser;
    ObjectDefinition *definition = &reading.catalog->definition;
    reading.statement->if_not_exists = take(parser, "IF NOT EXISTS");
    read_subject(reading, CATALOG_CREATE_DATABASE);
    for (;;) {
        if (take_once(parser, "COMMENT", definition->comment))
            definition->comment = read_string(parser);
        else if (take_once(parser, "LOCATION", definition->location))
            definition->location = read_string(parser);
        else if (take_once(parser, "WITH DBPROPERTIES|PROPERTIES", definition->properties.count))
            definition->properties = read_options(parser);
        else
            return;
    }
}

static bool read_create(Reading reading) {
    Parser *parser = reading.parser;
    reading.statement->replace = take(parser, "OR REPLACE");
    reading.catalog->external = take(parser, "EXTERNAL");
    if (take(parser, "TABLE"))
        read_create_table(reading);
    else if (!reading.catalog->external && take(parser, "VIEW"))
        read_create_view(reading);
    else if (!reading.catalog->external && !reading.statement->replace && take(parser, "DATABASE|SCHEMA|NAMESPACE"))
        read_create_database(reading);
    else
        return false;
    if (reading.statement->replace && reading.statement->if_not_exists)
        parser_raise(parser, parser->first, "PARSE_SYNTAX_ERROR", "OR REPLACE and IF NOT EXISTS cannot go together.");
    return true;
}

static bool read_drop(Reading reading) {
    Parser *parser = reading.parser;
    bool is_table = take(parser, "TABLE");
    if (!is_table && !take(parser, "DATABASE|SCHEMA|NAMESPACE")) return false;
    reading.statement->if_exists = take(parser, "IF EXISTS");
    read_subject(reading, is_table ? CATALOG_DROP_TABLE : CATALOG_DROP_DATABASE);
    reading.catalog->cascade = !is_table && take(parser, "CASCADE");
    if (!reading.catalog->cascade) take(parser, is_table ? "PURGE" : "RESTRICT");
    return true;
}

/* PARTITION (a = 1, b), if it comes next. */
static bool read_partition(Reading reading) {
    Parser *parser = reading.parser;
    if (!take(parser, "PARTITION (")) return false;
    PartitionSpec spec = {0};
    do {
        PartitionValue value = {.name = read_name(parser)};
        if (take(parser, "=")) value.value = read_value(parser);
        list_push(parser->arena, &spec, value);
    } while (take(parser, ","));
    expect(parser, ")");
    list_push(parser->arena, &reading.catalog->partitions, spec);
    return true;
}

static void read_partitions(Reading reading, CatalogAction action) {
    Parser *parser = reading.parser;
    reading.catalog->action = action;
    do {
        if (!read_partition(reading)) parser_fail(parser, "PARTITION");
        if (next_is(parser, "LOCATION")) parser_refuse(parser, "a partition outside its table's folder");
    } while (take(parser, ",") || next_is(parser, "PARTITION"));
    take(parser, "PURGE");
}

static bool read_alter_table(Reading reading) {
    Parser *parser = reading.parser;
    ObjectDefinition *definition = &reading.catalog->definition;
    read_subject(reading, CATALOG_SET_PROPERTIES);
    if (take(parser, "SET TBLPROPERTIES")) {
        definition->properties = read_options(parser);
    } else if (take(parser, "UNSET TBLPROPERTIES")) {
        take(parser, "IF EXISTS");
        expect(parser, "(");
        do list_push(parser->arena, &definition->properties, {read_option_key(parser)});
        while (take(parser, ","));
        expect(parser, ")");
    } else if (take(parser, "ADD COLUMN|COLUMNS")) {
        reading.catalog->action = CATALOG_ADD_COLUMNS;
        if (next_is(parser, "("))
            definition->columns = read_columns(parser, true);
        else
            list_push(parser->arena, &definition->columns, read_column(parser, true));
    } else if (next_is(parser, "ADD IF|PARTITION") && take(parser, "ADD")) {
        reading.statement->if_not_exists = take(parser, "IF NOT EXISTS");
        read_partitions(reading, CATALOG_ADD_PARTITIONS);
    } else if (next_is(parser, "DROP IF|PARTITION") && take(parser, "DROP")) {
        reading.statement->if_exists = take(parser, "IF EXISTS");
        read_partitions(reading, CATALOG_DROP_PARTITIONS);
    } else if (take(parser, "RECOVER PARTITIONS")) {
        reading.catalog->action = CATALOG_REPAIR;
    } else {
        parser_refuse(parser, "this form of ALTER TABLE");
    }
    return true;
}

static bool read_show(Reading reading) {
    Parser *parser = reading.parser;
    if (take(parser, "DATABASES|SCHEMAS|NAMESPACES")) {
        reading.catalog->action = CATALOG_SHOW_DATABASES;
        take(parser, "FROM|IN SPARK_CATALOG");
        if (take(parser, "LIKE") || parser->token->kind == TOKEN_STRING) reading.statement->value = read_string(parser);
    } else if (take(parser, "CURRENT NAMESPACE|DATABASE|SCHEMA")) {
        reading.catalog->action = CATALOG_SHOW_CURRENT;
    } else if (take(parser, "CREATE TABLE")) {
        read_subject(reading, CATALOG_SHOW_CREATE);
    } else if (take(parser, "PARTITIONS")) {
        read_subject(reading, CATALOG_SHOW_PARTITIONS);
        read_partition(reading);
    } else if (take(parser, "TBLPROPERTIES")) {
        read_subject(reading, CATALOG_SHOW_PROPERTIES);
        if (take(parser, "(")) {
            reading.statement->key = read_option_key(parser);
            expect(parser, ")");
        }
    } else {
        return false;
    }
    return true;
}

static void read_insert_directory(Reading reading) {
    Parser *parser = reading.parser;
    ObjectDefinition *definition = &reading.catalog->definition;
    reading.catalog->action = CATALOG_WRITE_FOLDER;
    if (parser->token->kind == TOKEN_STRING || next_is(parser, ":|?")) definition->location = read_string(parser);
    if (!read_format(parser, definition)) parser_fail(parser, "USING");
    if (take(parser, "OPTIONS")) definition->options = read_options(parser);
}

static void read_insert_table(Reading reading) {
    Parser *parser = reading.parser;
    take(parser, "TABLE");
    read_subject(reading, CATALOG_INSERT);
    if (take(parser, "WITH (")) {
        parser->token--;
        reading.catalog->definition.options = read_options(parser);
    }
    if (read_partition(reading) && reading.catalog->mode == WRITE_OVERWRITE)
        reading.statement->if_not_exists = take(parser, "IF NOT EXISTS");
    if (next_is(parser, "REPLACE WHERE")) parser_refuse(parser, "INSERT ... REPLACE WHERE");
    reading.catalog->by_name = take(parser, "BY NAME");
    bool has_names =
        next_is(parser, "(") && (token_match(token_ahead(parser, 2), ",|)") || !query_starts_at(parser->token));
    if (!reading.catalog->by_name && has_names) reading.statement->columns = read_names(parser);
}

static bool read_insert(Reading reading) {
    Parser *parser = reading.parser;
    Relation *with = next_is(parser, "WITH") ? read_with(parser) : NULL;
    expect(parser, "INSERT");
    reading.catalog->mode = take(parser, "OVERWRITE") ? WRITE_OVERWRITE : WRITE_APPEND;
    if (reading.catalog->mode == WRITE_APPEND) expect(parser, "INTO");
    if (reading.catalog->mode == WRITE_OVERWRITE && (take(parser, "DIRECTORY") || take(parser, "LOCAL DIRECTORY")))
        read_insert_directory(reading);
    else
        read_insert_table(reading);
    read_source_query(reading);
    if (with) {
        list_push(parser->arena, &with->inputs, reading.statement->query);
        reading.statement->query = with;
    }
    return true;
}

static bool next_is_insert(const Parser *parser) {
    if (!next_is(parser, "WITH")) return next_is(parser, "INSERT");
    for (const Token *token = parser->token; token < parser->end; token += 1 + token->span)
        if (token_match(token, "INSERT INTO|OVERWRITE")) return true;
    return false;
}

/* miter keeps no statistics: it reads footers and measures as it runs. */
static bool read_analyze(Reading reading) {
    Parser *parser = reading.parser;
    reading.catalog->action = CATALOG_ANALYZE;
    if (take(parser, "TABLE")) {
        read_subject(reading, CATALOG_ANALYZE);
        read_partition(reading);
    } else {
        expect(parser, "TABLES");
        if (take(parser, "FROM|IN")) read_qualified_name(parser);
    }
    expect(parser, "COMPUTE");
    expect(parser, "STATISTICS");
    if (take(parser, "NOSCAN") || take(parser, "FOR ALL COLUMNS") || !take(parser, "FOR COLUMNS")) return true;
    do list_push(parser->arena, &reading.statement->columns, read_name(parser));
    while (take(parser, ","));
    return true;
}

static bool read_cache(Reading reading) {
    Parser *parser = reading.parser;
    reading.catalog->lazy = take(parser, "LAZY");
    expect(parser, "TABLE");
    read_subject(reading, CATALOG_CACHE);
    /* The only option is the storage level, which the memory budget stands in for. */
    if (take(parser, "OPTIONS")) read_options(parser);
    if (take(parser, "AS") || query_starts_at(parser->token)) read_source_query(reading);
    return true;
}

static bool read_simple_action(Reading reading) {
    Parser *parser = reading.parser;
    bool has_name = token_is_name(token_ahead(parser, 2));
    if ((has_name && take(parser, "USE DATABASE|SCHEMA|NAMESPACE")) || take(parser, "USE")) {
        read_subject(reading, CATALOG_USE);
    } else if (has_name && take(parser, "DESC|DESCRIBE DATABASE|SCHEMA|NAMESPACE")) {
        reading.statement->all = token_is_name(token_ahead(parser, 1)) && take(parser, "EXTENDED");
        read_subject(reading, CATALOG_DESCRIBE_DATABASE);
    } else if (take(parser, "TRUNCATE TABLE")) {
        read_subject(reading, CATALOG_TRUNCATE);
        read_partition(reading);
    } else if (take(parser, "MSCK REPAIR TABLE") || take(parser, "REPAIR TABLE")) {
        read_subject(reading, CATALOG_REPAIR);
        take(parser, "ADD|DROP|SYNC PARTITIONS");
    } else if (take(parser, "UNCACHE TABLE")) {
        reading.statement->if_exists = take(parser, "IF EXISTS");
        read_subject(reading, CATALOG_UNCACHE);
    } else if (take(parser, "CLEAR CACHE")) {
        reading.catalog->action = CATALOG_UNCACHE;
    } else {
        return false;
    }
    return true;
}

static bool read_action(Reading reading) {
    Parser *parser = reading.parser;
    if (next_is_insert(parser)) return read_insert(reading);
    if (take(parser, "CREATE")) return read_create(reading);
    if (take(parser, "DROP")) return read_drop(reading);
    if (take(parser, "ALTER TABLE")) return read_alter_table(reading);
    if (take(parser, "SHOW")) return read_show(reading);
    if (take(parser, "ANALYZE")) return read_analyze(reading);
    if (take(parser, "CACHE")) return read_cache(reading);
    return read_simple_action(reading);
}

bool read_catalog_statement(Parser *parser, Statement *statement) {
    const Token *first = parser->token;
    Statement read = *statement;
    CatalogStatement catalog = {0};
    if (!read_action((Reading){parser, &read, &catalog})) {
        parser->token = first;
        return false;
    }
    *statement = read;
    statement->kind = STATEMENT_CATALOG;
    statement->catalog = arena_copy(parser->arena, &catalog, sizeof catalog);
    return true;
}
