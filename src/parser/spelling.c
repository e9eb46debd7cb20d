/* Finds the misspelt keyword behind a syntax error. Nearly any word may be a name, so the error often shows a token or
 * two later, as in `SELECT * FORM t`, and a name may look like a keyword. So each guess is tried: it counts only if the
 * statement then parses further. */
#include <strings.h>

#include "base/names.h"
#include "parser/grammar.h"

enum {
    TOKENS_BEFORE = 3,
    TOKENS_AFTER = 3,
    LEAST_GAIN_IN_TOKENS = 3,
    MAX_TRIES = 16,
    MAX_STATEMENT_BYTES = 1 << 20,
};

/* The most common first, which wins a tie. */
static const char keywords[] =
    "SELECT FROM WHERE GROUP ORDER BY HAVING LIMIT JOIN LEFT RIGHT INNER OUTER FULL CROSS SEMI ANTI NATURAL ON USING "
    "AND "
    "OR NOT AS IN IS NULL LIKE ILIKE RLIKE BETWEEN EXISTS CASE WHEN THEN ELSE END CAST DISTINCT ALL UNION INTERSECT "
    "EXCEPT WITH RECURSIVE VALUES OVER PARTITION WINDOW ROWS RANGE UNBOUNDED PRECEDING FOLLOWING CURRENT ROW ASC DESC "
    "NULLS FIRST LAST OFFSET FILTER LATERAL VIEW PIVOT UNPIVOT ROLLUP CUBE GROUPING SETS INTERVAL TABLESAMPLE "
    "DISTRIBUTE CLUSTER SORT CREATE REPLACE TEMP TEMPORARY GLOBAL EXTERNAL TABLE DATABASE SCHEMA OPTIONS PARTITIONED "
    "CLUSTERED SORTED BUCKETS LOCATION COMMENT TBLPROPERTIES STORED INSERT INTO OVERWRITE DIRECTORY DROP ALTER RENAME "
    "TRUNCATE REPAIR SHOW TABLES VIEWS DATABASES COLUMNS FUNCTIONS PARTITIONS DESCRIBE EXPLAIN ANALYZE EXTENDED "
    "FORMATTED SET RESET USE CACHE UNCACHE REFRESH INT INTEGER BIGINT LONG SMALLINT TINYINT DOUBLE FLOAT DECIMAL "
    "STRING "
    "VARCHAR BOOLEAN BINARY DATE TIMESTAMP TIMESTAMP_NTZ ARRAY MAP STRUCT ";

typedef struct Trial {
    Parser parser;
    void (*read)(Parser *parser);
} Trial;

static void run_trial(void *argument) {
    Trial *trial = argument;
    trial->read(&trial->parser);
}

/* How many tokens parse with the keyword in the token's place. UINT32_MAX if all do. */
static uint32_t reach_with(const Parser *failed, void (*read)(Parser *parser), const Token *token,
                           const char *keyword) {
    Arena *arena = arena_create(failed->arena);
    SqlText sql = failed->sql;
    const char *rest = token->text + token->length;
    sql.text = arena_printf(arena, "%.*s%s%.*s", (int)(token->text - sql.text), sql.text, keyword,
                            (int)(sql.text + sql.length - rest), rest);
    sql.length = strlen(sql.text);
    Trial trial = {parser_start(arena, failed->settings, sql), read};
    uint32_t reach =
        error_catch(run_trial, &trial, &(Error){0}) ? UINT32_MAX : (uint32_t)(trial.parser.token - trial.parser.first);
    arena_destroy(arena);
    return reach;
}

/* None if the word is a keyword itself. */
static NameList keywords_near(Arena *arena, const char *word) {
    NameList near = {0};
    for (const char *next = keywords; *next; next = strchr(next, ' ') + 1) {
        const char *keyword = arena_strndup(arena, next, strcspn(next, " "));
        if (strcasecmp(word, keyword) == 0) return (NameList){0};
        if (name_is_near(word, keyword)) list_push(arena, &near, keyword);
    }
    return near;
}

const char *spelling_hint(const Parser *failed, void (*read)(Parser *parser)) {
    if (failed->sql.length > MAX_STATEMENT_BYTES) return "";
    uint32_t place = (uint32_t)(failed->token - failed->first), best_reach = place + LEAST_GAIN_IN_TOKENS - 1;
    uint32_t best_distance = 0, tries = 0;
    const char *hint = "";
    for (const Token *token = failed->token - MIN(place, TOKENS_BEFORE); token < token_ahead(failed, TOKENS_AFTER);
         token++) {
        if (token->kind != TOKEN_WORD) continue;
        const char *word = arena_strndup(failed->arena, token->text, token->length);
        NameList near = keywords_near(failed->arena, word);
        for (uint32_t i = 0; i < near.count && tries < MAX_TRIES; i++, tries++) {
            uint32_t reach = reach_with(failed, read, token, near.items[i]),
                     distance = names_distance(word, near.items[i]);
            if (reach < best_reach || (reach == best_reach && distance >= best_distance)) continue;
            best_reach = reach;
            best_distance = distance;
            hint = arena_printf(failed->arena, "\nDid you mean %s for '%s'?", near.items[i], word);
        }
    }
    return hint;
}
