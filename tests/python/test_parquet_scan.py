"""Skipping and filtering in a scan never change its rows."""

import os
import random
import re
import struct

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.sanitized

ROWS = 40_000
CONSTANTS = {
    "id": ["-1", "0", "4999", "5000", "17321", "39999"],
    "step": ["0", "7", "19", "20"],
    "noise": ["0", "50", "99"],
    "real": ["CAST(0 AS DOUBLE)", "CAST(-3.5 AS DOUBLE)", "CAST(900 AS DOUBLE)", "CAST('NaN' AS DOUBLE)"],
    "money": ["-100.00", "0.00", "12.34", "150.00"],
    "name": ["''", "'name 0'", "'name 123'", "'name 123 and so on'", "'é'"],
    "day": ["DATE '1970-01-01'", "DATE '1970-07-01'", "DATE '1971-02-04'"],
}


@pytest.fixture(scope="module")
def table():
    """Mostly ascending columns, so that statistics matter, with stretches of NULL and a few NaNs."""
    rng, ids = np.random.default_rng(1), np.arange(ROWS)
    gaps = (ids // 3000 % 4 == 1) | (rng.random(ROWS) < 0.02) & (ids > 30_000)
    real = np.where(ids % 9001 == 9000, np.nan, ids / 40 - 100)
    names = [f"{'é' if i > 38_000 else 'name'} {i // 100:03} and so on" for i in ids]
    return pa.table(
        {
            "id": ids,
            "step": pa.array((ids // 2000).astype(np.int32), mask=gaps),
            "noise": pa.array(rng.integers(100, size=ROWS), mask=rng.random(ROWS) < 0.1),
            "real": real,
            "money": pa.array(np.round(ids / 100 - 150, 2), mask=gaps).cast(pa.decimal128(20, 2)),
            "name": pa.array(names, mask=gaps),
            "day": pa.array((ids // 100).astype(np.int32)).cast(pa.date32()),
            "flag": pa.array(ids > 22_222, mask=gaps),
        }
    )


@pytest.fixture(scope="module")
def path(tmp_path_factory, table):
    path = tmp_path_factory.mktemp("scan") / "t.parquet"
    pq.write_table(table, path, row_group_size=5000, data_page_size=1, write_batch_size=500, write_page_index=True)
    return path


def random_condition(rng, depth=0):
    if depth < 2 and rng.random() < 0.6:
        parts = [random_condition(rng, depth + 1) for _ in range(rng.randint(2, 3))]
        return rng.choice(["", "", "NOT "]) + "(" + rng.choice([" AND ", " AND ", " OR "]).join(parts) + ")"
    column = rng.choice(list(CONSTANTS))
    first, second = rng.choices(CONSTANTS[column], k=2)
    operator = rng.choice(["=", "<>", "<", "<=", ">", ">=", "IS NOT DISTINCT FROM"])
    choices = [f"{column} {operator} {first}"] * 6 + [f"{first} {operator} {column}"] * 2
    choices += [f"{column} IN ({first}, {second})", f"{column} IS NULL", f"{column} IS NOT NULL"]
    choices += ["flag", "name LIKE 'name 12%'", "name LIKE 'name _2%'", "coalesce(step, 7) = 7", "id % 3 = noise"]
    return f"({rng.choice(choices)})"


def notes(miter, sql):
    return miter.run("sql", input=f"EXPLAIN ANALYZE {sql}").stdout


@pytest.mark.parametrize("batch_rows", [4096, 300])
def test_random_conditions_agree_with_duckdb(miter, table, path, batch_rows):
    rng = random.Random(batch_rows)
    conditions = [random_condition(rng) for _ in range(150)]
    queries = [f"SELECT count(*), sum(id), sum(noise), max(name) FROM t WHERE {condition}" for condition in conditions]
    script = f"CREATE TEMP VIEW t USING parquet OPTIONS (path '{path}');" + ";".join(queries)
    rows = miter.rows(script, "--conf", f"miter.batchRows={batch_rows}")[::2]
    # A table of DuckDB's own, because its skipping by statistics loses NaNs.
    oracle = duckdb.connect()
    oracle.from_arrow(table).create("t")
    oracle.execute("PRAGMA disable_optimizer")
    for query, row in zip(queries, rows, strict=True):
        assert row == [None if value is None else str(value) for value in oracle.sql(query).fetchall()[0]], query


@pytest.mark.parametrize(
    ("condition", "groups"),
    [("id = 17321", 1), ("id < 0", 0), ("real < -50", 1), ("real > 1e9", 8), ("name LIKE 'é%'", 1), ("flag", 4)],
)
def test_row_groups_are_skipped(miter, path, condition, groups):
    assert f"{groups} of 8 row groups" in notes(miter, f"SELECT noise FROM parquet.`{path}` WHERE {condition}")


def test_pages_are_skipped(miter, path):
    assert "ruled out 4500 more rows" in notes(miter, f"SELECT noise FROM parquet.`{path}` WHERE id = 17321")


def test_join_keys_skip_row_groups(miter, path):
    sql = f"SELECT id, day FROM parquet.`{path}` JOIN VALUES (17321L), (17322L) AS keys(k) ON id = k ORDER BY id"
    assert miter.rows(sql) == [["17321", "1970-06-23"], ["17322", "1970-06-23"]]
    assert "1 of 8 row groups" in notes(miter, sql)


def test_condition_that_can_raise_stays_behind_its_guard(miter, table, path):
    noise = np.array(table["noise"].drop_null())
    expected = np.count_nonzero((noise > 0) & (noise < 3))
    sql = f"SELECT count(*) FROM parquet.`{path}` WHERE noise <> 0 AND 100 / noise > 40"
    assert miter.rows(sql) == [[str(expected)]]


@pytest.mark.parametrize("cpu", ["portable", "avx2", "avx512"])
def test_nulls_runs_and_large_dictionaries_at_every_selectivity(miter, tmp_path, cpu):
    rng, count = np.random.default_rng(2), 60_000
    runs = np.repeat(rng.integers(900, size=count), rng.integers(1, 40, size=count))[:count]
    columns = {"pick": pa.array(rng.integers(1000, size=count))}
    for name, null_share in [("few", 0.04), ("half", 0.5), ("most", 0.98)]:
        mask = rng.random(count) < null_share
        columns[f"runs_{name}"] = pa.array(runs, mask=mask)
        columns[f"price_{name}"] = pa.array(np.round(rng.random(count) * 1e4, 2), mask=mask).cast(pa.decimal128(15, 2))
        columns[f"small_{name}"] = pa.array(rng.integers(-30000, 30000, size=count).astype(np.int16), mask=mask)
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", compression="zstd")
    sums = ", ".join(f"count({name}), sum({name} * (pick + 1))" for name in columns)
    script = " UNION ALL ".join(f"SELECT {sums} FROM {{0}} WHERE pick < {limit}" for limit in [2, 20, 100, 600, 1000])
    sql = script.format(f"parquet.`{tmp_path}/t.parquet`")
    done = miter.run("sql", "--format", "csv", input=sql, env=os.environ | {"MITER_CPU": cpu})
    expected = duckdb.sql(script.format(f"'{tmp_path}/t.parquet'")).fetchall()
    assert sorted(done.stdout.splitlines()[1:]) == sorted(",".join(map(str, row)) for row in expected)


def test_structs_with_coded_fields_serve_whole_and_in_part(miter, tmp_path):
    inner = [None, {"tag": "a tag of some length"}, {"tag": None}]
    structs = [None if i % 7 == 0 else {"n": i % 3, "inner": inner[i % 5 % 3]} for i in range(10_000)]
    pq.write_table(pa.table({"id": range(len(structs)), "s": structs}), tmp_path / "t.parquet")
    for query in [
        "SELECT s.n, s.inner.tag, count(*) FROM {0} WHERE id % 11 > 2 GROUP BY 1, 2",
        "SELECT s.n, s.inner.tag, c FROM (SELECT s, count(*) AS c FROM {0} GROUP BY s)",
        "SELECT count(*) FROM {0} a JOIN {0} b ON a.id = b.id + 105 AND a.s = b.s",
        "SELECT s.inner.tag, id FROM {0} WHERE s.n = 1 ORDER BY id DESC LIMIT 9",
        "SELECT count(*) FROM {0} WHERE s = (SELECT s FROM {0} WHERE id = 1)",
    ]:
        expected = duckdb.sql(query.format(f"'{tmp_path}/t.parquet'")).fetchall()
        rows = miter.rows(query.format(f"parquet.`{tmp_path}/t.parquet`"))
        assert sorted(rows, key=str) == sorted(([v if v is None else str(v) for v in row] for row in expected), key=str)


def test_count_reads_no_pages(miter, tmp_path):
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"k": range(1000)}), path)
    path.write_bytes(b"PAR1" + b"\xff" * 100 + path.read_bytes()[104:])
    assert miter.rows(f"SELECT count(*) FROM parquet.`{path}`") == [["1000"]]
    assert "is damaged" in miter.error(f"SELECT sum(k) FROM parquet.`{path}`")


def test_one_large_row_group_keeps_its_order_and_seeds(miter, tmp_path):
    pq.write_table(pa.table({"k": range(100_000), "v": [[k % 5] * (k % 3) for k in range(100_000)]}), tmp_path / "t")
    sql = f"SELECT k, size(v), rand(1) FROM parquet.`{tmp_path}/t` WHERE k % 1001 = 0"
    rows = miter.rows(sql, "--threads", 4)
    assert [row[:2] for row in rows] == [[str(k), str(k % 3)] for k in range(0, 100_000, 1001)]
    assert rows == miter.rows(sql, "--threads", 1)


def test_false_statistics_never_lose_join_rows(miter, tmp_path):
    count = 200_000
    for name in "ab":
        pq.write_table(pa.table({"k": np.arange(count)}), tmp_path / name, row_group_size=count // 4)
    content = (tmp_path / "a").read_bytes()
    footer = len(content) - 8 - struct.unpack("<I", content[-8:-4])[0]
    claimed = content[footer:].replace(struct.pack("<q", count // 4 - 1), struct.pack("<q", 1000))
    (tmp_path / "a").write_bytes(content[:footer] + claimed)
    sql = f"SELECT /*+ MERGE(a) */ count(*) FROM parquet.`{tmp_path}/a` a JOIN parquet.`{tmp_path}/b` b ON a.k = b.k"
    done = miter.run("sql", "--format", "csv", input=sql)
    assert done.stdout.split()[1:] == [str(count)] or "statistics rule out" in done.stderr


@pytest.mark.parametrize("cpu", ["portable", "avx2", "avx512"])
def test_like_finds_nothing_across_neighbouring_strings(space, cpu):
    """A page's strings are searched as one text. Their lengths lie between them, and 97 is an `a`."""
    choose = random.Random(0)
    texts = ["".join(choose.choices("ab\0", [9, 9, 1], k=choose.choice([13, 14, 40, 97]))) for _ in range(5000)]
    pq.write_table(pa.table({"id": range(len(texts)), "s": texts}), space / "t", use_dictionary=False)
    for parts in (["abbaab"], ["ba\0\0\0"], ["\0\0\0a"], ["aaaaa", "bbbb"], ["ab" * 7]):
        pattern = "%".join(["", *parts, ""]).replace("\0", "\\0")
        found = space.rows(f"SELECT id FROM parquet.`t` WHERE s LIKE '{pattern}'", env=os.environ | {"MITER_CPU": cpu})
        assert [int(row[0]) for row in found] == [
            i for i, text in enumerate(texts) if re.search(".*".join(parts), text)
        ]
