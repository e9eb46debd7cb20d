"""What miter writes, pyarrow, DuckDB and miter itself read back."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from parquet_values import FLAT_TYPES, NESTED_TYPES, arrow_columns, assert_reads_as, assert_same_columns, random_table

pytestmark = pytest.mark.sanitized


def write(miter, folder, query, codec="snappy"):
    sql = f"INSERT OVERWRITE DIRECTORY '{folder}/out' USING parquet OPTIONS (compression '{codec}') {query}"
    assert miter.rows(sql, "--threads", 1) == []
    (path,) = (folder / "out").glob("*.parquet")
    return path


def rewrite(miter, folder, table, codec="snappy", **options):
    pq.write_table(table, folder / "source.parquet", **options)
    return write(miter, folder, f"SELECT * FROM parquet.`{folder}/source.parquet`", codec)


def encodings(path):
    group = pq.ParquetFile(path).metadata.row_group(0)
    chunks = [group.column(i) for i in range(group.num_columns)]
    return {chunk.path_in_schema: set(chunk.encodings) - {"RLE"} for chunk in chunks}


@pytest.mark.parametrize(
    ("codec", "rows", "distinct", "null_share"),
    [
        ("snappy", 17_000, 40, 0.2),
        ("snappy", 1000, 3000, 0.2),
        ("snappy", 4200, 40, 0.2),
        ("zstd", 1500, 400, 0),
        ("gzip", 300, 300, 0.9),
        ("lz4", 1, 1, 0),
        ("none", 100, 5, 1),
    ],
)
def test_every_type_round_trips(miter, tmp_path, codec, rows, distinct, null_share):
    types = FLAT_TYPES | NESTED_TYPES
    if rows > 10_000:  # More than a page, of a few types to stay quick.
        types = {name: types[name] for name in ["bool", "d24", "text", "pairs"]}
    table = random_table(types, rows, distinct, null_share)
    path = rewrite(miter, tmp_path, table, codec, use_dictionary=codec == "snappy")
    written = pq.read_table(path)
    assert written.schema.types == pq.read_table(tmp_path / "source.parquet").schema.types
    assert_same_columns(arrow_columns(written), arrow_columns(table))
    assert_reads_as(miter, path, table)
    assert duckdb.sql(f"FROM '{path}' EXCEPT ALL FROM '{tmp_path}/source.parquet'").fetchall() == []


def test_encodings_follow_the_data(miter, tmp_path):
    rng, ids = np.random.default_rng(0), np.arange(300_000)
    turning = np.where(ids < 20_000, ids % 50 * 1001, rng.integers(1 << 40, size=len(ids)))
    columns = {
        "few": rng.integers(10, size=len(ids)) * 10**15,
        "ascending": ids * 3,
        "bounded": rng.integers(-(10**6), 10**6, size=len(ids), dtype=np.int32),
        "unique": pa.array(rng.integers(1 << 60, size=len(ids))).cast(pa.string()),
        "turning": turning,
        "turning_text": pa.array(turning, mask=ids // 16384 == 1).cast(pa.string()),
    }
    table = pa.table(columns)
    path = rewrite(miter, tmp_path, table)
    assert pq.read_table(path).equals(table)
    assert encodings(path) == {
        "few": {"PLAIN", "RLE_DICTIONARY"},
        "ascending": {"DELTA_BINARY_PACKED"},
        "bounded": {"DELTA_BINARY_PACKED"},
        "unique": {"PLAIN"},
        "turning": {"PLAIN", "RLE_DICTIONARY", "DELTA_BINARY_PACKED"},
        "turning_text": {"PLAIN", "RLE_DICTIONARY"},
    }
    duckdb.from_arrow(table).write_parquet(str(tmp_path / "duckdb.parquet"))
    assert path.stat().st_size <= 1.1 * (tmp_path / "duckdb.parquet").stat().st_size


def test_deltas_of_every_width(miter, tmp_path):
    rng = np.random.default_rng(0)
    columns = {f"long{bits}": rng.integers(1 << bits, size=3000) for bits in range(12, 63)}
    columns |= {f"int{bits}": rng.integers(1 << bits, size=3000, dtype=np.int32) for bits in range(12, 32)}
    columns |= {f"sum{bits}": np.cumsum(1 + rng.integers(1 << bits, size=3000)) for bits in range(12)}
    columns["wraps"] = np.arange(3000, dtype=np.int32) * np.int32(2**30 + 1)
    table = pa.table(columns)
    path = rewrite(miter, tmp_path, table)
    assert pq.read_table(path).equals(table)
    assert_reads_as(miter, path, table)


@pytest.mark.parametrize("distinct", [30, 30_000])
def test_statistics_bound_the_values(miter, tmp_path, distinct):
    table = random_table(FLAT_TYPES, rows=3000, distinct=min(distinct, 6000), seed=distinct)
    group = pq.ParquetFile(rewrite(miter, tmp_path, table)).metadata.row_group(0)
    for i, column in enumerate(table.columns):
        statistics, bounds = group.column(i).statistics, pc.min_max(column).as_py()
        assert statistics.null_count == column.null_count
        if pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py():
            assert not statistics.has_min_max
        elif pa.types.is_string(column.type):
            assert statistics.min <= bounds["min"] <= bounds["max"] <= statistics.max
            assert len(statistics.max.encode()) <= 64
        else:
            assert (statistics.min, statistics.max) == (bounds["min"], bounds["max"])


def test_page_index_skips_pages(miter, tmp_path):
    path = write(miter, tmp_path, "SELECT id, id div 1000 AS thousands FROM range(131072)")
    for condition, count in [("id = 20000", 1), ("thousands = 20", 1000)]:
        sql = f"SELECT count(*) FROM parquet.`{path}` WHERE {condition}"
        assert miter.rows(sql) == [[str(count)]]
        assert f"ruled out {131072 - 16384} more rows" in miter.run("sql", input=f"EXPLAIN ANALYZE {sql}").stdout


def test_long_strings(miter, tmp_path):
    path = write(miter, tmp_path, "SELECT repeat(concat('é', id), 30000) AS s FROM range(100)")
    assert pq.read_table(path)["s"].to_pylist() == [f"é{i}" * 30000 for i in range(100)]


def test_intervals_keep_their_types(miter, tmp_path):
    nested = """named_struct('type', 1L, 'a "{', array(INTERVAL '1' DAY))"""
    path = write(miter, tmp_path, f"SELECT INTERVAL '1-2' YEAR TO MONTH a, {nested} s, INTERVAL '3' HOUR b, 5L c")
    assert miter.rows(f"SELECT * FROM parquet.`{path}`") == [
        ["INTERVAL '1-2' YEAR TO MONTH", "{1, [INTERVAL '1' DAY]}", "INTERVAL '03' HOUR", "5"]
    ]
