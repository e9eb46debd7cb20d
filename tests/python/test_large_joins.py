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
        "lo": start,
        "hi": start + numbers.integers(0, 300, count, dtype=np.int32),
        "v": pa.array(
            numbers.integers(-9, 99, count, dtype=np.int32), mask=numbers.random(count) < choose.choice([0, 0.1])
        ),
    }
    pq.write_table(pa.table(columns), path, row_group_size=choose.choice([30_000, 1_000_000]))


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
    expected = [[None if cell is None else str(cell) for cell in duck.execute(sql).fetchone()]]
    for strategy in ("auto", choose.choice(["broadcast", "merge", "shuffle_hash"])):
        arguments = ["--threads", choose.choice([1, 2, 5]), "--conf", f"miter.join.strategy={strategy}"]
        arguments += choose.choice([[], [], ["--memory", "8MB"]])
        assert miter.rows(views + sql, *arguments) == expected, (sql, arguments)
