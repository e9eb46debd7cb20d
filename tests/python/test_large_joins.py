"""Seeded joins of tables large enough for the parallel, partitioned and spilling paths, against DuckDB."""

import os
import random

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SEED_COUNT = int(os.environ.get("MITER_LARGE_SEEDS", "24"))


def draw_keys(choose, numbers, count, distinct):
    shape = choose.choice(["unique", "even", "even", "hot"])
    ranks = numbers.permutation(count) if shape == "unique" else numbers.integers(0, distinct, count)
    if shape == "hot":
        ranks[: choose.choice([300, 3000])] = 7
        numbers.shuffle(ranks)
    return np.sort(ranks) if choose.random() < 0.4 else ranks


def draw_tags(choose, numbers, count):
    """Few distinct strings, or few only at first."""
    numbered = numbers.integers(0, choose.choice([3, 700]), count)
    if choose.random() < 0.3:
        numbered[count // 2 :] = numbers.integers(0, 9_000, count - count // 2)
    tags = np.char.add(choose.choice(["", "a tag of some length "]), numbered.astype(str))
    return pa.array(tags, mask=numbers.random(count) < choose.choice([0, 0.1]))


def write_table(path, choose, numbers, kind, distinct):
    count = choose.choice([5_000, 140_000, 300_000])
    ranks = draw_keys(choose, numbers, count, distinct)
    keys = {
        "dense": ranks.astype(np.int32) - 1000,
        "gaps": ranks * 37,
        "sparse": ranks * 9_000_000_000_007 - 2**61,
        "double": ranks / 8,
        "text": np.char.add("a key of some length ", ranks.astype(str)),
    }[kind]
    start = numbers.integers(0, 1000, count, dtype=np.int32)
    columns = {
        "k": pa.array(keys, mask=numbers.random(count) < choose.choice([0, 0, 0.002])),
        "j": ranks % 3,
        "tag": draw_tags(choose, numbers, count),
        "lo": start,
        "hi": start + numbers.integers(0, 300, count, dtype=np.int32),
        "v": pa.array(
            numbers.integers(-9, 99, count, dtype=np.int32), mask=numbers.random(count) < choose.choice([0, 0.1])
        ),
    }
    pq.write_table(pa.table(columns), path, row_group_size=choose.choice([30_000, 1_000_000]))


def as_text(rows):
    return [[None if cell is None else str(cell) for cell in row] for row in rows]


def draw_query(choose):
    kind = choose.choice(["INNER", "INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"])
    condition = choose.choice(["l.k = r.k"] * 4 + ["l.k IS NOT DISTINCT FROM r.k", "l.j = r.j AND r.k = l.k"])
    condition += choose.choice(
        [""] * 4
        + [" AND l.lo < r.lo", " AND l.lo BETWEEN r.lo AND r.hi", " AND l.lo <= r.hi AND r.lo < l.hi"]
        + [" AND l.v <> r.v", " AND r.v > 50 AND l.lo > 100"]
    )
    totals = "count(*), count(l.v), sum(l.lo * (l.j + 1))"
    if kind not in ("SEMI", "ANTI"):
        totals += choose.choice([", count(r.v), sum(r.v * l.lo)", ", count(r.k), sum(r.hi - l.v), max(r.lo)"])
        totals += choose.choice(["", ", max(r.tag), count(r.tag), sum(length(l.tag) * length(r.tag))"])
    return f"SELECT {totals} FROM l {kind} JOIN r ON {condition}"


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.sanitized] * (n < 6)) for n in range(SEED_COUNT)])
def test_agrees_with_duckdb(miter, tmp_path, seed):
    choose, numbers = random.Random(seed), np.random.default_rng(seed)
    kind, distinct = choose.choice(["dense", "gaps", "sparse", "double", "text"]), choose.choice([9_000, 250_000])
    duck, views = duckdb.connect(), ""
    for name in "lr":
        write_table(tmp_path / name, choose, numbers, kind, distinct)
        duck.execute(f"CREATE VIEW {name} AS FROM read_parquet('{tmp_path / name}')")
        views += f"CREATE TEMP VIEW {name} USING parquet OPTIONS (path '{tmp_path / name}');"
    sql = draw_query(choose)
    expected = as_text(duck.execute(sql).fetchall())
    for strategy in ("auto", choose.choice(["broadcast", "merge", "shuffle_hash"])):
        arguments = ["--threads", choose.choice([1, 2, 5]), "--conf", f"miter.join.strategy={strategy}"]
        arguments += choose.choice([[], [], ["--memory", "8MB"]])
        assert miter.rows(views + sql, *arguments) == expected, (sql, arguments)


def check_on_tables(miter, folder, tables, queries):
    duck, views = duckdb.connect(), ""
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), folder / name, row_group_size=50_000)
        duck.execute(f"CREATE VIEW {name} AS FROM read_parquet('{folder / name}')")
        views += f"CREATE TEMP VIEW {name} USING parquet OPTIONS (path '{folder / name}');"
    for sql in queries:
        assert miter.rows(views + sql) == as_text(duck.execute(sql).fetchall()), sql


@pytest.mark.sanitized
@pytest.mark.parametrize("step", [3, 9_000_000_000_007])
def test_narrow_columns_of_a_much_used_table(miter, tmp_path, step):
    choose, numbers, count = random.Random(step), np.random.default_rng(step), 131_071
    dimension = {
        "k": numbers.permutation(count) * step,
        "tag": pa.array(
            numbers.choice(["north", "south", "a far longer name"], count), mask=numbers.random(count) < 0.1
        ),
        "other": draw_tags(choose, numbers, count),
        "small": pa.array(numbers.integers(-8, 8, count, dtype=np.int8), mask=numbers.random(count) < 0.1),
        "far": numbers.integers(2**62, 2**62 + 64, count),
        "wide": numbers.integers(0, 2**17, count),
        "day": pa.array(numbers.integers(19_000, 19_300, count, dtype=np.int32)).cast(pa.date32()),
    }
    fact = {"k": numbers.integers(-100, count + 9_000, 600_000) * step, "v": numbers.integers(0, 9, 600_000)}
    queries = [
        f"SELECT {columns}, count(*), sum(v) FROM f {kind} JOIN d ON f.k = d.k GROUP BY {columns}"
        f" ORDER BY {columns.replace(',', ' NULLS FIRST,')} NULLS FIRST LIMIT 3000"
        for kind in ("INNER", "LEFT")
        for columns in ("tag", "tag, small, far", "day, small", "wide", "other, wide")
    ]
    check_on_tables(miter, tmp_path, {"d": dimension, "f": fact}, queries)


@pytest.mark.sanitized
def test_string_keys_of_every_length(miter, tmp_path):
    lengths = [0, 1, 12, 13, 16, 47, 48, 49, 65_534, 65_535, 65_536, 200_000]
    odd = ["x" * length for length in lengths] + ["x" * 20 + "y" + "x" * 26, None]
    left = [f"a key of some length {n}" for n in range(80_000)] + odd
    right = [f"a key of some length {n // 2}" for n in range(100_000, 220_000)] + odd[::2]
    queries = [
        "SELECT count(*), count(l.k), count(r.k), sum(length(l.k)), sum(length(r.k)), min(l.k), min(r.k)"
        f" FROM l {kind} JOIN r ON l.k {equals} r.k"
        for kind, equals in (("INNER", "="), ("FULL", "="), ("FULL", "IS NOT DISTINCT FROM"))
    ]
    check_on_tables(miter, tmp_path, {"l": {"k": left}, "r": {"k": right}}, queries)


def test_each_side_keeps_its_own_spelling_of_a_key(miter, tmp_path):
    """A large table's pairs take equal keys from the probe row, where equal means the same."""
    left, right = np.arange(20_000.0), np.arange(10_000.0) * 3
    right[0] = -0.0
    tables = {"l": {"f": left, "i": left.astype(np.int32)}, "r": {"f": right, "i": right.astype(np.int64)}}
    signs = "count_if(CAST(l.f AS STRING) LIKE '-%'), count_if(CAST(r.f AS STRING) LIKE '-%')"
    queries = [
        f"SELECT count(l.{key}), count(r.{key}), max(l.i), max(r.i), {signs} FROM l {kind} JOIN r ON l.{key} = r.{key}"
        for key in "fi"
        for kind in ("INNER", "FULL")
    ]
    check_on_tables(miter, tmp_path, tables, queries)


def test_totals_over_a_large_table_come_from_a_join(miter, tmp_path):
    numbers, count = np.random.default_rng(0), 2_200_000
    table = {
        "k": pa.array(numbers.integers(0, 5_000, count), mask=numbers.random(count) < 0.01),
        "j": numbers.integers(0, 3, count, dtype=np.int8),
        "v": pa.array(numbers.integers(0, 1_000, count), mask=numbers.random(count) < 0.1),
    }
    queries = [
        "SELECT count(*), count(k), sum(total % 1000), sum(n), max(total - v) FROM"
        f" (SELECT k, v, sum(v) OVER w AS total, count(v) OVER w AS n FROM t WINDOW w AS (PARTITION BY {keys})) s"
        for keys in ("k", "k, j", "k, k")
    ]
    check_on_tables(miter, tmp_path, {"t": table}, queries)
    view = f"CREATE TEMP VIEW t USING parquet OPTIONS (path '{tmp_path / 't'}');"
    assert "Window" not in miter.rows(f"{view} EXPLAIN {queries[0]}")[0][0]


def test_keys_that_crowd_one_line_of_the_hash_table(miter, tmp_path):
    inverse = pow(0xD6E8FEB86659FD93, -1, 2**64)

    def with_hash(value):
        for _ in range(2):
            value = (value ^ value >> 32) * inverse % 2**64
        return value ^ value >> 32

    # The first differ only in bits that a slot does not hold, and the second only in those that it does.
    keys = [with_hash(n << 24) for n in range(256)] + [with_hash(n << 32) for n in range(1, 1_000)]
    keys = np.array(keys + list(range(2**40, 2**60, 2**46)), dtype=np.uint64).view(np.int64)
    tables = {"d": {"k": keys[::2], "v": np.arange(len(keys))[::2]}, "f": {"k": np.tile(keys, 3)}}
    check_on_tables(miter, tmp_path, tables, ["SELECT count(*), sum(v) FROM f JOIN d ON f.k = d.k"])
