"""Folders, globs, partition names and pruning. Inferred types are Spark 4.1's unless a test says otherwise."""

import datetime

import pyarrow as pa
import pytest
from workspace import view

pytestmark = pytest.mark.sanitized
NULL_NAME = "__HIVE_DEFAULT_PARTITION__"


def test_folders_globs_and_hidden_files(space):
    for number, name in enumerate(["d/a1.parquet", "d/a2.parquet", "d/b.parquet", "d/old/c.parquet"]):
        space.parquet(name, v=[10**number])
    for name in ["d/_SUCCESS", "d/.a1.parquet.crc", "d/_temporary/x", "d/b._COPYING_"]:
        space.write(name, "junk")
    space.write("d/unwritten.parquet", "")
    for path, total in [("d", "111"), ("d/a*", "11"), ("d/{a1,b}.parquet", "101"), (f"file://{space / 'd'}/", "111")]:
        assert space.rows(f"SELECT sum(v) FROM parquet.`{path}`") == [(total,)]
    assert space.rows(view("parquet", "d", recursiveFileLookup=True) + "SELECT sum(v) FROM t") == [("1111",)]
    assert space.rows(view("parquet", "d", pathGlobFilter="b*") + "SELECT sum(v) FROM t") == [("100",)]
    assert "[PATH_NOT_FOUND]" in space.error("SELECT * FROM parquet.`d/z*`")
    assert "`gs`" in space.error("SELECT * FROM parquet.`gs://bucket/d`")


@pytest.mark.parametrize(
    ("names", "kind", "values"),
    [
        (["007", "8"], "int", ["7", "8"]),
        (["202401020300"], "bigint", ["202401020300"]),
        (["1" * 22], "decimal(22,0)", ["1" * 22]),
        (["1.5", "2"], "double", ["1.5", "2.0"]),
        (["2024-01-02", NULL_NAME], "date", [None, "2024-01-02"]),
        (["2024-01-02 03%3A04%3A05"], "timestamp", ["2024-01-02 03:04:05"]),
        (["true"], "string", ["true"]),
        (["1", "x"], "string", ["1", "x"]),
        ([NULL_NAME], "void", [None]),
        (["a+b%2Fc%", "é 100%25"], "string", ["a+b/c%", "é 100%"]),
        # Spark would make one value of the two.
        (["007", "7"], "string", ["007", "7"]),
    ],
)
def test_partition_values(space, names, kind, values):
    for name in names:
        space.parquet(f"d/p={name}/x.parquet", v=[1])
    assert space.types("parquet.`d`") == {"v": "bigint", "p": kind}
    assert space.rows("SELECT p FROM parquet.`d` ORDER BY p") == [(value,) for value in values]


def test_given_type_and_base_path(space):
    space.parquet("d/p=007/q=a/x.parquet", v=[1])
    assert space.rows(view("parquet", "d", "p STRING, v BIGINT") + "SELECT * FROM t") == [("1", "007", "a")]
    assert space.table("SELECT * FROM parquet.`d/p=007`")[0] == ("v", "q")
    assert space.rows(view("parquet", "d/p=007/q=a", basePath="d") + "SELECT * FROM t") == [("1", "7", "a")]


@pytest.mark.parametrize("stray", ["d/x.parquet", "d/a=1/x.parquet", "d/p=0/q=1/x.parquet"])
def test_file_outside_the_partitions_is_named(space, stray):
    space.parquet("d/p=1/x.parquet", v=[1])
    space.parquet(stray, v=[2])
    assert stray in space.error("SELECT * FROM parquet.`d`")


def test_partition_column_inside_the_file(space):
    space.parquet("d/p=1/x.parquet", p=[1, 1], v=[1, 2])
    assert space.rows("SELECT * FROM parquet.`d`") == [("1", "1"), ("2", "1")]
    space.parquet("d/p=2/x.parquet", p=[2, 3], v=[1, 2])
    assert "d/p=2/x.parquet" in space.error("SELECT * FROM parquet.`d`")


def test_schemas_that_differ(space):
    space.parquet("d/p=9/x.parquet", b=["x"], a=pa.array([1], pa.int32()))
    space.parquet("d/p=10/x.parquet", a=[2], B=["y"], c=[True])
    assert space.rows("SELECT * FROM parquet.`d`") == [("1", "x", None, "9"), ("2", "y", "true", "10")]
    space.parquet("d/p=8/x.parquet", a=[0], gone=[5])
    message = space.error("SELECT * FROM parquet.`d`")
    assert "d/p=8/x.parquet" in message and "mergeSchema" in message
    assert list(space.types("t", view("parquet", "d", mergeSchema=True))) == ["a", "gone", "b", "c", "p"]


@pytest.fixture
def events(space):
    """Only the newest of 25 partitions can be read, so a query that opens another fails."""
    now = datetime.datetime.now(datetime.timezone.utc)
    hours = [f"{now - datetime.timedelta(hours=3 * age):%Y%m%d%H%M}" for age in range(25)]
    space.parquet(f"events/updateTime={hours[0]}/x.parquet", v=[1, 2, 3])
    for hour in hours[1:]:
        space.write(f"events/updateTime={hour}/x.parquet", "not a Parquet file")
    space.parquet("wanted.parquet", hour=hours[:2], keep=[True, False])
    space.text(
        "CREATE DATABASE db; CREATE EXTERNAL TABLE db.events (v BIGINT) PARTITIONED BY (updateTime STRING)"
        " STORED AS PARQUET LOCATION 'events'"
    )
    return hours[0]


@pytest.mark.parametrize("table", ["db.events", "parquet.`events`"])
@pytest.mark.parametrize(
    "rest",
    [
        "WHERE updateTime = '{newest}'",
        "WHERE reverse(updateTime) = reverse('{newest}')",
        "WHERE updateTime > date_format(current_timestamp() - interval 2 hours, 'yyyyMMddHHmm')",
        "WHERE updateTime = (SELECT max(updateTime) FROM {table})",
        "WHERE updateTime IN (SELECT max(updateTime) FROM {table})",
        "WHERE updateTime IN (SELECT hour FROM parquet.`wanted.parquet` WHERE keep)",
        "JOIN parquet.`wanted.parquet` ON updateTime = hour AND keep",
    ],
)
def test_pruning_opens_one_partition(space, events, table, rest):
    sql = f"SELECT sum(v) FROM {table} " + rest.format(newest=events, table=table)
    assert space.rows(sql) == [("6",)]
    assert "1 of 25 partitions" in space.text("EXPLAIN ANALYZE " + sql)


def test_partition_aggregates_read_no_pages_and_skip_empty_partitions(space):
    for name, count in [("a=1/b=9", 0), ("a=2/b=5", 2), ("a=3/b=4", 1), ("a=4/b=1", 0), (f"a={NULL_NAME}/b=7", 1)]:
        space.parquet(f"d/{name}/x.parquet", v=pa.array(range(count), pa.int64()))
        content = (space / f"d/{name}/x.parquet").read_bytes()
        space.write(f"d/{name}/x.parquet", content[:4] + bytes(12) + content[16:])
    (space / "d/a=5/b=0").mkdir(parents=True)
    assert space.rows("SELECT min(a), max(a), min(b), max(b) FROM parquet.`d`") == [("2", "3", "4", "7")]
    assert space.rows("SELECT max(a) FROM parquet.`d` WHERE b > 4") == [("2",)]
    assert space.rows("SELECT max(a) FROM parquet.`d` WHERE b > 7") == [(None,)]
    assert space.rows("SELECT DISTINCT a FROM parquet.`d` ORDER BY a") == [(None,), ("2",), ("3",)]
    assert space.rows("SELECT count(*) FROM parquet.`d` WHERE a IS NULL OR b = 5") == [("3",)]
    assert "x.parquet" in space.error("SELECT sum(v) FROM parquet.`d`")


def test_more_partitions_than_descriptors(space):
    few_descriptors = ["prlimit", "--nofile=100"]
    create = "CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT id, id % 1500 AS p FROM range(300000)"
    space.text(create, "--memory", "64MB", "--threads", "2", launcher=few_descriptors)
    check = "SELECT count(DISTINCT p), sum(id), count_if(id % 1500 <> p) FROM t"
    assert space.rows(check, launcher=few_descriptors) == [("1500", str(sum(range(300000))), "0")]
