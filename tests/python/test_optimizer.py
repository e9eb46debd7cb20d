"""What each rule does to a plan. Rows are checked in tests/sql/subquery.test and test_random_queries.py."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SALES, ITEMS, SHOPS = 200_000, 5_000, 20


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plans")
    chance = np.random.default_rng(0)
    small = np.arange(10, dtype=np.int32)
    tables = {
        "a": {"k": small, "x": small, "d": pa.array(small, pa.date32())},
        "b": {"j": small, "y": small},
        "nest": {"s": [{"p": 1, "q": "text", "r": {"u": 2, "w": 3}}]},
        "sale": {
            "sale_item": chance.integers(0, ITEMS, SALES),
            "sale_shop": chance.integers(0, SHOPS, SALES),
            "amount": chance.integers(0, 100, SALES, dtype=np.int32),
        },
        "item": {"item_id": np.arange(ITEMS), "label": [f"item {i % 200}" for i in range(ITEMS)]},
        "shop": {"shop_id": np.arange(SHOPS), "town": [f"town {i}" for i in range(SHOPS)]},
    }
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), folder / name)
    return "".join(f"CREATE TEMP VIEW {name} USING parquet OPTIONS (path '{folder / name}');" for name in tables)


@pytest.fixture
def explain(miter, views):
    def text(sql, *settings):
        flags = [flag for setting in settings for flag in ("--conf", setting)]
        printed = miter.rows(f"{views}EXPLAIN COST {sql}", *flags)[0][0]
        return re.sub(r"#\d+L?|/\S+/", "", printed)

    return text


@pytest.fixture
def plan(explain):
    """The optimized logical plan, a node per line, without ids, estimates and the lines of the tree."""

    def lines(sql, *settings):
        logical = explain(sql, *settings).split("\n\n")[0].splitlines()[1:]
        return "\n".join(re.sub(r"^[ :+-]+|, Statistics.*| parquet", "", line) for line in logical)

    return lines


def kinds(text):
    return [line.split()[0] for line in text.splitlines() if not line.startswith("Project")]


def scan(text, table):
    """The one line that reads the table."""
    (line,) = [line for line in text.splitlines() if line.startswith(f"Relation {table}[")]
    return line


@pytest.mark.parametrize(
    ("condition", "simplified"),
    [
        ("k > 1 + 2 AND true", "(k > 3)"),
        ("NOT (k < 3 OR 5 < x)", "(k >= 3) AND (x <= 5)"),
        ("k = 3L", "(k = 3)"),
        ("k < 2.5", "(k <= 2)"),
        ("k >= -2.5", "(k > -3)"),
        ("k IN (1L, 2L)", "k IN (1,2)"),
        ("k = 5000000000", "cast(k as bigint)"),
        ("CAST(k AS STRING) = '1'", "cast(k as string)"),
        ("CAST(k AS TINYINT) = 1Y", "cast(k as tinyint)"),
        ("year(d) = 1970", "(d >= 1970-01-01) AND (d < 1971-01-01)"),
        ("year(d) > 1970", "(d >= 1971-01-01)"),
        ("(k = 1 AND x = 2) OR (x = 3 AND k = 1)", "(k = 1) AND ((x = 2) OR (x = 3))"),
        ("CASE WHEN 1 = 2 THEN x ELSE k END = 1", "(k = 1)"),
        ("k = x OR (k IS NULL AND x IS NULL)", "(k <=> x)"),
        ("k > 100 AND x = 1 div 0", "1 div 0"),
    ],
)
def test_conditions_are_simplified_into_the_scan(plan, condition, simplified):
    assert simplified in plan(f"SELECT x FROM a WHERE {condition}")
    assert kinds(plan(f"SELECT x FROM a WHERE {condition}")) == ["Relation"]


@pytest.mark.parametrize(
    "source",
    [
        "SELECT x + 1 AS n, k AS key FROM a",
        "SELECT k AS key, sum(x) FROM a GROUP BY k",
        "SELECT k AS key FROM a UNION ALL SELECT j FROM b",
        "SELECT k AS key, rank() OVER (PARTITION BY k ORDER BY x) FROM a",
        "SELECT k AS key, explode(array(x, x)) FROM a",
        "SELECT k AS key FROM a LEFT JOIN b ON x = y",
        "SELECT k AS key FROM a ORDER BY x",
    ],
)
def test_filters_pass(plan, source):
    text = plan(f"SELECT * FROM ({source}) WHERE key = 3")
    assert "(k = 3)" in scan(text, "a")
    assert "Filter" not in kinds(text)


@pytest.mark.parametrize(
    "source",
    [
        "SELECT k AS key FROM a LIMIT 5",
        "SELECT k AS key, rank() OVER (ORDER BY x) FROM a",
        "SELECT k AS key, rand() FROM a",
        "SELECT k AS key, count(*) FROM a GROUP BY ROLLUP(k)",
        "SELECT coalesce(k, 3) AS key FROM b LEFT JOIN a ON x = y",
    ],
)
def test_filters_stop(plan, source):
    assert "= 3" not in "".join(re.findall("Relation.*", plan(f"SELECT * FROM ({source}) WHERE key = 3")))


def test_predicates_cross_equal_keys(plan):
    assert "(j > 3)" in scan(plan("SELECT * FROM a JOIN b ON k = j WHERE k > 3"), "b")
    assert "(k > 3)" in scan(plan("SELECT * FROM a JOIN (SELECT * FROM b WHERE j > 3) ON k = j"), "a")
    assert "> 3" not in scan(plan("SELECT * FROM a LEFT JOIN b ON k = j AND j > 3"), "a")


def test_an_or_gives_keys_and_filters(plan):
    text = plan("SELECT * FROM a, b WHERE (k = j AND x = 1 AND y = 2) OR (k = j AND x = 3 AND y = 4)")
    assert "Join Inner, ((k = j) AND" in text
    assert "((x = 1) OR (x = 3))" in scan(text, "a")
    assert "((y = 2) OR (y = 4))" in scan(text, "b")


@pytest.mark.parametrize(
    ("sql", "join"),
    [
        ("a LEFT JOIN b ON k = j WHERE y > 1", "Inner"),
        ("a LEFT JOIN b ON k = j WHERE coalesce(y, 0) > 1", "Inner"),
        ("a LEFT JOIN b ON k = j WHERE coalesce(y, 2) > 1", "LeftOuter"),
        ("a LEFT JOIN b ON k = j WHERE y > 1 OR x > 1", "LeftOuter"),
        ("a LEFT JOIN b ON k = j WHERE y IS NULL", "LeftOuter"),
        ("a LEFT JOIN b ON k = j WHERE j IS NULL", "LeftAnti"),
        ("a FULL JOIN b ON k = j WHERE y > 1", "RightOuter"),
        ("a FULL JOIN b ON k = j WHERE x < y", "Inner"),
        ("a LEFT JOIN b ON k = j JOIN shop ON y = shop_id", "Inner"),
    ],
)
def test_outer_joins_narrow(plan, sql, join):
    assert set(re.findall(r"Join (\w+)", plan(f"SELECT * FROM {sql}"))) == {join}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT * FROM a JOIN b ON k = j WHERE 1 = 0", "LocalRelation"),
        ("SELECT k FROM a UNION ALL SELECT j FROM b WHERE NULL", "Relation"),
        ("SELECT count(*) FROM (SELECT * FROM a ORDER BY k)", "Aggregate Relation"),
        ("SELECT first(x) FROM (SELECT * FROM a ORDER BY k)", "Aggregate Sort Relation"),
        ("SELECT DISTINCT * FROM (SELECT k, max(x) FROM a GROUP BY k)", "Aggregate Relation"),
        ("SELECT k FROM a LEFT JOIN (SELECT j, max(y) FROM b GROUP BY j) ON k = j", "Relation"),
        ("SELECT k FROM a LEFT JOIN b ON k = j", "Join Relation Relation"),
        ("SELECT * FROM (SELECT * FROM a LIMIT 5) LIMIT 2", "Limit Relation"),
        ("SELECT x FROM a ORDER BY k + 1 LIMIT 2", "Limit Sort Relation"),
        ("SELECT * FROM a LEFT JOIN b ON k = j ORDER BY x LIMIT 2", "Limit Sort Join Limit Sort Relation Relation"),
        ("SELECT * FROM a LEFT JOIN b ON k = j ORDER BY y LIMIT 2", "Limit Sort Join Relation Relation"),
        ("SELECT * FROM a FULL JOIN b ON k = j LIMIT 2", "Limit Join Relation Relation"),
        ("(SELECT k FROM a UNION ALL SELECT j FROM b) LIMIT 2", "Limit Union Limit Relation Limit Relation"),
        ("SELECT * FROM a WHERE k IN (SELECT j FROM b WHERE y > x)", "Join Relation Relation"),
        ("SELECT (SELECT sum(y) FROM b WHERE j = k) FROM a", "Join Relation Aggregate Relation"),
    ],
)
def test_operators(plan, sql, expected):
    assert [kind.removeprefix("Global") for kind in kinds(plan(sql))] == expected.split()


def test_columns_are_pruned(plan):
    text = plan("SELECT x FROM (SELECT *, rank() OVER (ORDER BY d) FROM a) JOIN b ON k = j")
    assert (scan(text, "a"), scan(text, "b")) == ("Relation a[k, x]", "Relation b[j]")


def test_struct_fields_are_pruned(explain, miter, views):
    assert miter.rows(views + "SELECT S.R.W, s.q FROM nest JOIN a ON s.p = k WHERE s.r.w > 0") == [["3", "text"]]
    assert miter.rows(views + "SELECT s.r.w, s.r FROM (SELECT * FROM nest ORDER BY s.q LIMIT 1)") == [["3", "{2, 3}"]]
    assert "struct<s:struct<r:struct<w:bigint>>>" in explain("SELECT s.r.w FROM nest")
    assert "struct<s:struct<p:bigint,q:string>>" in explain("SELECT s.q FROM nest JOIN a ON s.p = k")
    assert "q:string,r:struct<u:bigint,w:bigint>" in explain("SELECT s.p, s FROM nest")


def test_keys_that_follow_from_others_are_dropped(plan):
    assert "Aggregate [k]," in plan("SELECT k, k + 1, 'label', count(*) FROM a GROUP BY ALL")


TOTALS = "WITH t AS (SELECT sale_shop, {} AS total FROM sale GROUP BY sale_shop) "


def test_a_costly_subplan_runs_once(plan):
    assert "CTERelationRef" in plan(
        TOTALS.format("sum(amount)") + "SELECT * FROM t WHERE total = (SELECT max(total) FROM t)"
    )
    assert "CTERelationRef" not in plan("WITH t AS (SELECT * FROM sale) SELECT * FROM t JOIN t u USING (sale_item)")


def test_uses_of_a_cte_keep_their_filters(plan):
    uses = "SELECT * FROM t, t u WHERE t.sale_shop = 1 AND u.sale_shop = 2"
    assert "CTERelationRef" not in plan(TOTALS.format("sum(amount)") + uses, "spark.sql.cbo.enabled=false")
    assert "((sale_shop = 1) OR (sale_shop = 2))" in plan(TOTALS.format("sum(amount)") + uses)
    assert "((sale_shop = 1) OR (sale_shop = 2))" in plan(TOTALS.format("first(amount)") + uses)


@pytest.mark.parametrize("sales", ["sale", "shop JOIN sale ON sale_shop = shop_id AND town < 'town 3'"])
def test_a_table_that_one_filter_thins_twice_is_read_once(plan, miter, views, sales):
    mean = f"(SELECT avg(amount) FROM {sales} WHERE sale_item = item_id)"
    sql = f"SELECT count(*) FROM sale JOIN item ON sale_item = item_id WHERE amount < {mean}"
    assert "CTERelationRef" in plan(sql + " AND label = 'item 7'")
    assert "CTERelationRef" not in plan(sql)
    for_one_label = views + sql + " AND label = 'item 7'"
    assert miter.rows(for_one_label) == miter.rows(for_one_label, "--conf", "spark.sql.cbo.enabled=false")


def test_scans_that_a_filter_can_skip_through_stay_apart(plan, tmp_path):
    rows = np.arange(SALES)
    table = pa.table({"day": rows // 1000, "sale_item": rows * 7919 % ITEMS, "amount": rows % 97})
    pq.write_table(table, tmp_path / "dated", row_group_size=1000)
    sales = f"parquet.`{tmp_path / 'dated'}` JOIN a ON day = k"
    mean = f"(SELECT avg(amount) FROM {sales} WHERE sale_item = item_id)"
    sql = f"SELECT count(*) FROM {sales} JOIN item ON sale_item = item_id WHERE amount < {mean} AND label = 'item 7'"
    assert "CTERelationRef" not in plan(sql)


STAR = "SELECT * FROM item, shop, sale WHERE item_id = sale_item AND shop_id = sale_shop"


@pytest.mark.parametrize("cost_based", ["true", "false"])
def test_no_needless_cross_join(plan, cost_based):
    assert "Cross" not in plan(STAR, f"spark.sql.cbo.enabled={cost_based}")


def test_an_expanding_join_comes_last(plan):
    sql = """SELECT * FROM sale s JOIN sale t ON s.sale_shop = t.sale_shop
        JOIN item ON s.sale_item = item_id AND label = 'item 7'"""
    assert "(sale_shop = sale_shop)" in re.search("Join.*", plan(sql))[0]
    assert "item_id" in re.search("Join.*", plan(sql, "spark.sql.cbo.enabled=false"))[0]


def test_a_semi_join_goes_to_its_relation(plan):
    sql = "SELECT * FROM sale JOIN item ON sale_item = item_id WHERE label IN (SELECT town FROM shop)"
    assert re.findall(r"Join (\w+)", plan(sql)) == ["Inner", "LeftSemi"]


def test_many_tables_are_ordered(plan):
    tables = ", ".join(f"a t{i}" for i in [*range(0, 60, 2), *range(1, 60, 2)])
    keys = " AND ".join(f"t{i}.x = t{i + 1}.k" for i in range(59))
    assert "Cross" not in plan(f"SELECT 1 FROM {tables} WHERE {keys}")


def test_a_hint_stays_with_its_relation(explain):
    physical = explain(STAR.replace("*", "/*+ MERGE(shop) */ *")).split("Physical Plan")[1]
    assert re.findall(r"SortMergeJoin (.*), Inner", physical) in (
        ["[sale_shop], [shop_id]"],
        ["[shop_id], [sale_shop]"],
    )


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT * FROM sale WHERE amount >= 10 AND amount < 30", SALES / 5),
        ("SELECT * FROM sale JOIN item ON sale_item = item_id WHERE label LIKE '%7'", SALES / 10),
        ("SELECT DISTINCT sale_shop, amount FROM sale", SHOPS * 100),
    ],
)
def test_estimates(explain, sql, rows):
    assert float(re.search(r"rowCount=(\d+)", explain(sql))[1]) == pytest.approx(rows, rel=0.25)


@pytest.mark.parametrize(
    ("term", "aggregates"),
    [("amount", 2), ("CASE WHEN town > 'town 5' THEN amount END", 2), ("amount * shop_id", 1), ("100 / amount", 1)],
)
def test_aggregation_below_a_join(plan, term, aggregates):
    text = plan(f"SELECT town, sum({term}) FROM sale JOIN shop ON sale_shop = shop_id GROUP BY town")
    assert kinds(text).count("Aggregate") == aggregates


def test_a_semi_join_drops_duplicates_below_its_right_side(plan):
    text = plan("SELECT * FROM item WHERE label IN (SELECT town FROM sale JOIN shop ON sale_shop = shop_id)")
    assert "Aggregate [sale_shop], [sale_shop]" in text


def test_exists_with_an_inequality_reads_extremes(plan):
    text = plan(
        "SELECT * FROM shop WHERE EXISTS (SELECT 1 FROM sale WHERE sale_shop = shop_id AND sale_item <> shop_id)"
    )
    assert "min(sale_item)" in text
    assert "max(sale_item)" in text


def test_rules_can_be_switched_off(plan):
    assert kinds(plan("SELECT * FROM a WHERE k > 1 + 2", "miter.optimizer.rules.enabled=false")) == [
        "Filter",
        "Relation",
    ]
