"""Joins of tables that were written in key order, and files kept from each version of the stored formats."""

import shutil
from pathlib import Path

import duckdb
import pytest

pytestmark = pytest.mark.sanitized
KEYS = {
    "integer": "{}",
    "string": "concat('customer-with-a-long-name-', {})",
    "date": "date_add('2000-01-01', int({}))",
}
JOIN = "SELECT count(*), count(a.v), count(b.v), sum(a.v), sum(b.v) FROM {} a {} JOIN {} b ON a.k = b.k"


def rows_of(key, count, step):
    return f"SELECT IF(id % 50 = 0, NULL, {key.format(f'id * {step} % 300007')}) AS k, id AS v FROM range({count})"


def check_join(space, left, right, kind="INNER", merges=True):
    folders = [space / name for name in (left, right)]
    expected = duckdb.sql(JOIN.format(f"'{folders[0]}/*.parquet'", kind, f"'{folders[1]}/*.parquet'")).fetchall()
    sql = JOIN.format(f"parquet.`{left}`", kind, f"parquet.`{right}`")
    assert space.rows(sql) == [tuple(map(str, row)) for row in expected]
    for explain in ("EXPLAIN ", "EXPLAIN ANALYZE ") if merges else ():
        plan = space.text(explain + sql)
        assert "SortMergeJoin" in plan and "Exchange" not in plan and "Sort [" not in plan


@pytest.mark.parametrize("size", [1_000, 400_000])
@pytest.mark.parametrize("key", KEYS)
def test_prepared_tables_join_without_exchange_or_sort(space, key, size):
    space.text(
        f"INSERT OVERWRITE DIRECTORY 'a' USING parquet {rows_of(KEYS[key], size, 7)} DISTRIBUTE BY k SORT BY k;"
        "CREATE TABLE b USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 5 BUCKETS LOCATION 'b'"
        f" AS {rows_of(KEYS[key], size // 2, 21)}"
    )
    assert len(list((space / "b").glob("*.parquet"))) == 5
    for kind in ("INNER", "LEFT", "RIGHT"):
        check_join(space, "a", "b", kind)
    check_join(space, "a", "b", "FULL")

    space.text(f"INSERT INTO b {rows_of(KEYS[key], size // 2, 14)}")
    check_join(space, "a", "b", "LEFT")
    shuffled = f"SELECT * FROM '{space / 'a'}/*.parquet' ORDER BY hash(v) LIMIT 500"
    duckdb.sql(shuffled).write_parquet(str(space / "b/foreign.parquet"))
    check_join(space, "a", "b", "LEFT", merges=False)


def test_another_tools_sorted_files(space):
    for name, step in (("a", 2), ("b", 3)):
        (space / name).mkdir()
        rows = duckdb.sql(f"SELECT range // {step} * 1000003 AS k, range AS v FROM range(600000)")
        rows.write_parquet(str(space / name / "x.parquet"), row_group_size=4096)
    check_join(space, "a", "b")


def test_format_1_opens(space):
    shutil.copytree(Path(__file__).parent.parent / "data/format-1", space / "spark-warehouse")
    assert space.rows("SHOW TABLES IN shop") == [("shop", name, "false") for name in ("customers", "orders", "totals")]
    assert space.rows("SELECT * FROM shop.totals ORDER BY name") == [("Ann", "40"), ("Bo", "20")]
    assert space.rows("SELECT DISTINCT day FROM parquet.`spark-warehouse/shop.db/orders`  ORDER BY 1") == [
        ("01",),
        ("02",),
    ]
    assert "Exchange" not in space.text(
        "EXPLAIN ANALYZE SELECT * FROM shop.orders JOIN shop.customers USING (customer)"
    )
    space.text("INSERT INTO shop.orders VALUES (2, 5, '03')")
    assert space.rows("SHOW PARTITIONS shop.orders") == [("day=02",), ("day=03",)]
