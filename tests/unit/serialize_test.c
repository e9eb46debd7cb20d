/* Plans come back from bytes as they were, and damaged bytes are refused. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analyzer/analyzer.h"
#include "func/func.h"
#include "parser/parser.h"
#include "plan/print.h"
#include "plan/serialize.h"

static const char SQL[] =
    "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) "
    "SELECT /*+ MERGE(r) */ s, count(DISTINCT e) FILTER (WHERE e > 1.5), (SELECT max(id) FROM range(2, 9, 3)), "
    "  sum(sum(n)) OVER (ORDER BY s DESC ROWS 2 PRECEDING) "
    "FROM r LEFT JOIN VALUES (1, 'longer than twelve bytes', array(1, NULL)) v(k, s, a) ON n <=> k "
    "LATERAL VIEW OUTER explode(transform(a, x -> x + n)) AS e GROUP BY ROLLUP(s) ORDER BY 2 LIMIT 5 OFFSET 1";

typedef struct Fixture {
    Settings settings;
    Query query;
    const Plan *plan;
    Buffer bytes;
} Fixture;

static int set_up(void **state) {
    Arena *arena = arena_create(NULL);
    Fixture *fixture = *state = arena_new(arena, Fixture);
    fixture->settings = (Settings){.ansi = true};
    fixture->query = (Query){arena, &fixture->settings};
    fixture->plan = analyze(&fixture->query, NULL, parse_statement(arena, &fixture->settings, sql_text(SQL))->query);
    fixture->bytes = (Buffer){arena};
    plan_serialize(&fixture->bytes, fixture->plan);
    return 0;
}

static int tear_down(void **state) {
    arena_destroy(((Fixture *)*state)->query.arena);
    return 0;
}

static void read_plan(void *argument) {
    Fixture *fixture = argument;
    fixture->plan = plan_deserialize(&fixture->query, func_find, fixture->bytes.data, fixture->bytes.length);
}

static void reads_what_was_written(void **state) {
    Fixture *fixture = *state;
    Buffer before = {fixture->query.arena}, after = {fixture->query.arena};
    plan_print(&before, fixture->plan, true);
    read_plan(fixture);
    memset(fixture->bytes.data, 0, fixture->bytes.length);
    plan_print(&after, fixture->plan, true);
    assert_string_equal(buffer_text(&before), buffer_text(&after));
}

static void refuses_short_bytes(void **state) {
    enum { STRIDE = 37 };
    Fixture *fixture = *state;
    Error error;
    for (fixture->bytes.length--; fixture->bytes.length > STRIDE; fixture->bytes.length -= STRIDE)
        assert_false(error_catch(read_plan, fixture, &error));
}

static void refuses_another_version(void **state) {
    Fixture *fixture = *state;
    Error error;
    fixture->bytes.data[sizeof(uint32_t)]++;
    assert_false(error_catch(read_plan, fixture, &error));
    assert_non_null(strstr(error.message, "version"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(reads_what_was_written, set_up, tear_down),
        cmocka_unit_test_setup_teardown(refuses_short_bytes, set_up, tear_down),
        cmocka_unit_test_setup_teardown(refuses_another_version, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
