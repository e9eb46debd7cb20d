"""Errors point at their place, and suggest the nearest name."""

import pytest

SETUP = """CREATE TEMP VIEW orders AS SELECT id, named_struct('name', 'x', 'city', 'y') person FROM range(3);
CREATE DATABASE shop; CREATE TABLE customers (id INT) USING parquet;
"""


@pytest.mark.parametrize(
    ("sql", "wanted"),
    [
        ("SELECT preson FROM orders", "following? [`person`"),
        ("SELECT person.nmae FROM orders", "Did you mean `name`?"),
        ("SELECT * FROM ordres", "Did you mean `orders`?"),
        ("SELECT * FROM default.custmers", "Did you mean `customers`?"),
        ("WITH totals AS (SELECT 1) SELECT * FROM total", "Did you mean `totals`?"),
        ("INSERT INTO custmers VALUES (1)", "Did you mean `customers`?"),
        ("DROP TABLE custmers", "Did you mean `customers`?"),
        ("DROP VIEW ordres", "Did you mean `orders`?"),
        ("USE shpo", "Did you mean `shop`?"),
        ("SELECT * FROM parqet.`x`", "Did you mean `parquet`?"),
        ("SELECT * FROM rnage(3)", "Did you mean `range`?"),
        ("SELECT substrng('a', 1)", "following? [`substring`"),
        ("DESCRIBE FUNCTION substrng", "Did you mean `substring`?"),
        ("SET spark.sql.shufle.partitions = 3", "Did you mean `spark.sql.shuffle.partitions`?"),
        ("selct 1", "SELECT for 'selct'"),
        ("SELECT * FORM orders", "FROM for 'FORM'"),
        ("SELECT id FROM orders gruop BY id", "GROUP for 'gruop'"),
        ("SELECT id FROM orders WHER id > 1", "WHERE for 'WHER'"),
        ("SELECT 1 FROM orders a lfet JOIN orders b", "LEFT for 'lfet'"),
        ("SELECT CAST(1 AS integr)", "INTEGER for 'integr'"),
        ("CREATE TABEL t (a INT)", "TABLE for 'TABEL'"),
    ],
)
def test_suggests_the_nearest_name(space, sql, wanted):
    assert wanted in space.error(SETUP + sql)


@pytest.mark.parametrize("sql", ["SELECT * FROM zebras", "SELECT * FROM orders o x y", "SET miter.nothing.like.it = 1"])
def test_suggests_nothing_far_fetched(space, sql):
    assert "Did you mean" not in space.error(SETUP + sql)


@pytest.mark.parametrize(
    ("line", "place"),
    [
        ("SELECT 'é', nosuch FROM orders", "nosuch"),
        ("SELECT id, 1 + array(1) FROM orders", "1 + array"),
        ("SELECT id + 1, 10 / (id - 1) FROM orders", "10 /"),
        ("SELECT 2, 1 / 0", "1 / 0"),
        ("SELECT id FROM orders WHERE id < CAST(person.name AS INT)", "CAST"),
        ("SELECT transform(array(id), x -> element_at(array(1), 5 + x)) FROM orders", "element_at"),
    ],
)
def test_points_at_the_place(space, line, place):
    error = space.error(SETUP + line)
    assert error.endswith(f"== SQL ==\n{line}\n{'-' * line.index(place)}^^^\n")
    assert f"line 3 pos {line.index(place)}" in error.replace(",", "")


def test_an_error_in_a_view_shows_the_view(space):
    error = space.error("CREATE TEMP VIEW v AS\nSELECT 1 / id r FROM range(2); SELECT * FROM v")
    assert error.endswith("SELECT 1 / id r FROM range(2)\n-------^^^\n")


def test_no_excerpt_shows_a_secret(space):
    assert "hunter2" not in space.error("CREATE TEMP VIEW v USING csv OPTIONS (password 'hunter2' 'hunter2')")
