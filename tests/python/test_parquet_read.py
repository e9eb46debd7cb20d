"""Files that other programs wrote read as pyarrow reads them."""

import os
import random
import uuid
from datetime import date, time
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_values import FLAT_TYPES, FOREIGN_TYPES, NESTED_TYPES, assert_reads_as, random_table

pytestmark = pytest.mark.sanitized

SAMPLES = Path(os.environ.get("MITER_SHARED", "../shared")) / "parquet-testing"
SAMPLE_NAMES = sorted(path.name for path in SAMPLES.glob("*.parquet")) or [
    pytest.param("", marks=pytest.mark.skip(reason=f"needs Apache's parquet-testing files in {SAMPLES}"))
]
ALL_TYPES = FLAT_TYPES | FOREIGN_TYPES | NESTED_TYPES
INTEGERS = ["id", "i8", "i32", "i64", "u32", "u64", "day", "nanos", "ints.list.element"]
STRINGS = ["text", "bytes", "grid.list.element.list.element"]
LAYOUTS = {
    "default": {},
    "plain": {"use_dictionary": False, "compression": "none"},
    "small pages": {"data_page_size": 300, "write_batch_size": 37, "row_group_size": 1000},
    "small plain pages": {"use_dictionary": False, "data_page_size": 300, "write_batch_size": 37},
    "dictionary overflows": {"dictionary_pagesize_limit": 600, "data_page_size": 2000, "write_batch_size": 100},
    "version 2": {"data_page_version": "2.0", "data_page_size": 3000, "write_page_checksum": True},
    "version 2 plain": {"data_page_version": "2.0", "use_dictionary": False, "compression": "zstd"},
    "integer decimals": {"store_decimal_as_integer": True, "compression": "gzip"},
    "deltas": {
        "use_dictionary": False,
        "compression": "lz4",
        "data_page_size": 9000,
        "column_encoding": dict.fromkeys(INTEGERS, "DELTA_BINARY_PACKED")
        | dict.fromkeys([*STRINGS, "fixed", "d24"], "DELTA_BYTE_ARRAY"),
    },
    "byte streams": {
        "use_dictionary": False,
        "compression": "brotli",
        "compression_level": 1,
        "column_encoding": dict.fromkeys([*INTEGERS, "f32", "f64", "fixed", "d15"], "BYTE_STREAM_SPLIT")
        | dict.fromkeys(STRINGS, "DELTA_LENGTH_BYTE_ARRAY")
        | {"bool": "RLE"},
    },
}


@pytest.fixture(scope="module")
def table():
    return random_table(ALL_TYPES, rows=2400, distinct=300)


def select(miter, path, items="*", schema=""):
    return miter.rows(view(path, schema) + f"SELECT {items} FROM t")


def view(path, schema=""):
    return f"CREATE TEMP VIEW t {schema} USING parquet OPTIONS (path '{path}');"


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_sample(miter, name):
    expected = pq.read_table(SAMPLES / name, coerce_int96_timestamp_unit="us")
    if name == "int96_from_spark.parquet":
        # pyarrow overflows on the last row. The file's own notes give its value.
        micros = [*expected["a"].cast(pa.int64()).to_pylist()[:-1], 9089380393200000000]
        expected = pa.table({"a": pa.array(micros, pa.timestamp("us"))})
    assert_reads_as(miter, SAMPLES / name, expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_whole_and_in_part(miter, tmp_path, table, layout):
    path = tmp_path / "t.parquet"
    pq.write_table(table, path, **LAYOUTS[layout])
    assert_reads_as(miter, path, table)
    # Rows that are dense, then sparse, then absent for whole pages, then single.
    ids = np.arange(table.num_rows)
    kept = ((ids < 300) & (ids % 7 != 0)) | ((ids < 1200) & (ids % 29 == 0)) | (ids % 700 == 5)
    where = "WHERE (id < 300 AND id % 7 <> 0) OR (id < 1200 AND id % 29 = 0) OR id % 700 = 5"
    assert_reads_as(miter, path, table.filter(kept), where=where)
    assert_reads_as(miter, path, table.filter(kept), "--conf", "miter.batchRows=53", where=where)


@pytest.mark.parametrize("cpu", ["portable", "avx2", "avx512"])
def test_every_index_width_on_every_instruction_set(miter, tmp_path, cpu):
    rng = np.random.default_rng(0)
    table = pa.table({f"w{bits}": rng.integers(1 << bits, size=150_000) * 3 for bits in range(19)})
    pq.write_table(table, tmp_path / "t.parquet", dictionary_pagesize_limit=1 << 24)
    sums = ", ".join(f"sum({name} * w18)" for name in table.column_names)
    script = f"SELECT {sums} FROM {{}} WHERE w4 <> 3 AND w11 > 100 AND w13 > 100"
    done = miter.run(
        "sql",
        "--format",
        "csv",
        input=script.format(f"parquet.`{tmp_path}/t.parquet`"),
        env=os.environ | {"MITER_CPU": cpu},
    )
    expected = duckdb.sql(script.format(f"'{tmp_path}/t.parquet'")).fetchall()[0]
    assert done.stdout.splitlines()[1] == ",".join(map(str, expected))


@pytest.mark.parametrize("null_share", [0, 1])
@pytest.mark.parametrize("dictionary", [False, True])
def test_no_nulls_and_only_nulls(miter, tmp_path, null_share, dictionary):
    table = random_table(ALL_TYPES, rows=500, distinct=50, null_share=null_share)
    table = table.cast(pa.schema([field.with_nullable(null_share > 0) for field in table.schema]))
    pq.write_table(table, tmp_path / "t.parquet", use_dictionary=dictionary)
    assert_reads_as(miter, tmp_path / "t.parquet", table)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_written_by_duckdb(miter, tmp_path, version):
    source = random_table(FLAT_TYPES | NESTED_TYPES, rows=1500, distinct=500)
    duckdb.from_arrow(source).query("s", f"COPY s TO '{tmp_path}/t.parquet' (PARQUET_VERSION {version})")
    assert_reads_as(miter, tmp_path / "t.parquet", source)


@pytest.mark.parametrize("dictionary", [False, True])
def test_batches_that_straddle_pages(miter, tmp_path, dictionary):
    table = random_table({name: ALL_TYPES[name] for name in ["i32", "d24", "text", "grid"]}, rows=10_000, distinct=900)
    pq.write_table(table, tmp_path / "t.parquet", use_dictionary=dictionary, data_page_size=1, write_batch_size=5000)
    assert_reads_as(miter, tmp_path / "t.parquet", table)


def test_int96(miter, tmp_path):
    table = random_table({"instant": FLAT_TYPES["instant"]}, rows=3000, distinct=3000)
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, use_dictionary=False)
    assert_reads_as(miter, tmp_path / "t.parquet", table)


def test_types_without_a_spark_twin(miter, tmp_path):
    known = uuid.UUID("00112233-4455-6677-8899-aabbccddeeff")
    columns = {
        "half": pa.array(np.array([1.5, -(2**-24)], np.float16)),
        "id": pa.array([known.bytes, None], pa.uuid()),
        "nothing": pa.nulls(2),
        "clock": pa.array([time(1), time(2)]),
    }
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table(columns), path)
    assert select(miter, path, "half, id, nothing") == [["1.5", str(known), None], ["-5.9604645E-8", None, None]]
    assert "`clock`" in miter.error(view(path) + "SELECT clock FROM t")


def test_file_without_rows(miter, tmp_path, table):
    pq.write_table(table.slice(0, 0), tmp_path / "t.parquet")
    assert select(miter, tmp_path, "count(*), max(text)") == [["0", None]]


def test_columns_match_by_name_and_widen(miter, tmp_path):
    first = {
        "a": pa.array([-7], pa.int16()),
        "b": pa.array([Decimal("-1.5")], pa.decimal128(3, 1)),
        "c": pa.array([0.5], pa.float32()),
        "s": [{"x": 1, "unused": "u"}],
    }
    pq.write_table(pa.table(first), tmp_path / "1.parquet")
    pq.write_table(pa.table({"s": [{"other": [1]}, None], "B": [3, 4], "A": [1 << 40, None]}), tmp_path / "2.parquet")
    assert select(miter, tmp_path, schema="(a BIGINT, b DECIMAL(30,3), c DOUBLE, s STRUCT<y: INT, X: BIGINT>)") == [
        ["-7", "-1.500", "0.5", "{null, 1}"],
        [str(1 << 40), "3.000", None, "{null, null}"],
        [None, "4.000", None, None],
    ]


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        (pa.array([1], pa.int64()), "INT"),
        (pa.array([1], pa.int64()), "DOUBLE"),
        (pa.array([300], pa.int32()), "TINYINT"),
        (pa.array([0.1]), "FLOAT"),
        (pa.array([Decimal("1.25")]), "DECIMAL(10,1)"),
        (pa.array(["1"]), "INT"),
        (pa.array([[1]]), "ARRAY<STRING>"),
    ],
)
def test_lossy_type_is_refused(miter, tmp_path, values, wanted):
    pq.write_table(pa.table({"amount": values}), tmp_path / "t.parquet")
    message = miter.error(view(tmp_path, f"(amount {wanted})") + "SELECT * FROM t")
    assert message.startswith("[FAILED_READ_FILE")
    assert "t.parquet" in message
    assert "`amount`" in message


def test_ambiguous_name_is_refused(miter, tmp_path):
    pq.write_table(pa.table({"k": [1], "K": [2]}), tmp_path / "t.parquet")
    assert "`k` and `K`" in miter.error(view(tmp_path, "(k BIGINT)") + "SELECT * FROM t")


def test_hybrid_calendar(miter, tmp_path):
    # The Julian 1 January 1000 was the Gregorian 6 January, and the Julian 4 October 1582 the 14th.
    days = pa.array([date(1000, 1, 6), date(1582, 10, 14), date(1582, 10, 15)])
    table = pa.table({"d": days, "ts": days.cast(pa.timestamp("us", "UTC"))})
    path, names = tmp_path / "t.parquet", ["1000-01-01", "1582-10-04", "1582-10-15"]

    def write(**marks):
        pq.write_table(table.replace_schema_metadata({f"org.apache.spark.{k}": v for k, v in marks.items()}), path)

    write(version="3.5.0", legacyDateTime="", timeZone="UTC")
    assert select(miter, path) == [[name, f"{name} 00:00:00"] for name in names]
    assert miter.rows(view(path) + "SELECT d FROM t WHERE d < DATE'1000-01-02'") == [names[:1]]
    write(version="2.4.8")
    assert select(miter, path, "d") == [[name] for name in names]
    assert "READ_ANCIENT_DATETIME" in miter.error(view(path) + "SELECT ts FROM t")
    write(version="4.0.0")
    assert select(miter, path, "min(d)") == [["1000-01-06"]]


@pytest.mark.parametrize("layout", ["small pages", "plain", "version 2 plain", "deltas", "byte streams"])
def test_damaged_file_gives_rows_or_an_error_that_names_it(miter, tmp_path, layout):
    path = tmp_path / "damaged.parquet"
    table = random_table(ALL_TYPES, rows=120, distinct=30)
    options = LAYOUTS[layout] | ({} if layout == "small pages" else {"compression": "none", "compression_level": None})
    pq.write_table(table, path, store_schema=False, write_page_index=True, **options)
    intact, rng, refused = path.read_bytes(), random.Random(layout), 0
    for _ in range(15):
        damaged = bytearray(intact)
        for _ in range(rng.choice([1, 3, 20])):
            damaged[rng.randrange(len(damaged))] = rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(256)])
        path.write_bytes(damaged)
        done = miter.run("sql", input=f"SELECT * FROM parquet.`{path}` WHERE id <> 77", errors="replace")
        assert done.returncode in (0, 1), done.stderr
        if done.returncode:
            assert done.stderr.startswith("["), done.stderr
            assert "damaged.parquet" in done.stderr or done.stderr.startswith("[UNRESOLVED_COLUMN"), done.stderr
            refused += 1
    assert refused > 0


@pytest.mark.parametrize("keep", [3, 100, -1, -9])
def test_file_cut_short(miter, tmp_path, keep):
    path = tmp_path / "cut.parquet"
    pq.write_table(pa.table({"k": range(100)}), path)
    path.write_bytes(path.read_bytes()[:keep])
    message = miter.error(f"SELECT * FROM parquet.`{path}`")
    assert message.startswith("[FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER]")
    assert "cut.parquet" in message


def test_checksum_catches_a_changed_value(miter, tmp_path):
    path = tmp_path / "t.parquet"
    table = pa.table({"s": ["first", "middle", "zzz"]})
    pq.write_table(table, path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"middle", b"muddle"))
    assert "checksum" in miter.error(f"SELECT * FROM parquet.`{path}`")
