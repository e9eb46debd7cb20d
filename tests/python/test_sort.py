"""ORDER BY and top-N give DuckDB's order, with ties in source order, in memory and when they spill."""

import duckdb
import pytest

ROWS = 200_000
ORDERS = [
    "wide",
    "few DESC NULLS FIRST",
    "same",
    "id DESC",
    "few NULLS LAST, name DESC NULLS LAST",
    "name NULLS FIRST",
    "fraction DESC NULLS LAST, money NULLS FIRST",
    "wide % 1000, length(name) NULLS FIRST",
]
SETTINGS = {
    "default": [],
    "small_batches": ["--threads", 5, "--conf", "miter.batchRows=100"],
    "spilling": ["--conf", "miter.test.spill=true", "--conf", "miter.batchRows=500"],
    "small_memory": ["--memory", "16MB"],
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("sort") / "rows.parquet"
    duckdb.sql(f"""
        COPY (SELECT i AS id, r * (i % 2 * 2 - 1) AS wide, nullif(r % 4, 0) AS few, 7 AS same,
                     CASE WHEN r % 13 > 0 THEN 'a long common start ' || r % 5000 END AS name,
                     CASE r % 50 WHEN 0 THEN 'NaN'::DOUBLE WHEN 1 THEN NULL ELSE r % 999 / 8 - 60 END AS fraction,
                     (r::DECIMAL(28, 0) * 1000 * (r % 3 - 1)::TINYINT)::DECIMAL(30, 0) AS money
              FROM (SELECT i, (hash(i) >> 1)::BIGINT AS r FROM range({ROWS}) t(i)) ORDER BY i)
        TO '{path}' (ROW_GROUP_SIZE 10000)""")
    return path


def check(miter, table, order, limit, settings):
    expected = duckdb.sql(f"SELECT id::VARCHAR AS shown, name FROM '{table}' ORDER BY {order}, id {limit}")
    found = miter.rows(f"SELECT id, name FROM parquet.`{table}` ORDER BY {order} {limit}", *SETTINGS[settings])
    assert found == [list(row) for row in expected.fetchall()]


@pytest.mark.parametrize("order", ORDERS)
def test_full_sort(miter, table, order):
    check(miter, table, order, "", "default")


@pytest.mark.sanitized
@pytest.mark.parametrize("settings", ["small_batches", "spilling", "small_memory"])
@pytest.mark.parametrize("order", ORDERS[1:5:3])
def test_full_sort_under_stress(miter, table, order, settings):
    check(miter, table, order, "", settings)


@pytest.mark.parametrize("settings", ["default", "small_batches", "spilling"])
@pytest.mark.parametrize("limit", ["LIMIT 1", "LIMIT 700 OFFSET 30"])
@pytest.mark.parametrize("order", ORDERS)
def test_top_rows(miter, table, order, limit, settings):
    check(miter, table, order, limit, settings)


@pytest.mark.parametrize("limit", ["LIMIT 20000", "LIMIT 150000", "LIMIT 300000"])
def test_large_limits(miter, table, limit):
    check(miter, table, ORDERS[4], limit, "small_memory")
