"""Tables written by the deltalake package, which also gives the expected rows."""

import datetime
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from workspace import view

pytestmark = pytest.mark.sanitized
PLACES = ["a b", "50%/é", None]


def append(space, first, **options):
    ids = list(range(first, first + 6))
    rows = pa.table({"place": [PLACES[i % 3] for i in ids], "id": ids})
    write_deltalake(space / "d", rows, mode="append", partition_by=["place"], **options)
    return DeltaTable(space / "d")


def expected(space, version=None):
    rows = DeltaTable(space / "d", version=version).to_pyarrow_dataset().to_table().sort_by("id").to_pylist()
    return [("place", "id")] + [(row["place"], str(row["id"])) for row in rows]


def log_file(space, version, suffix="json"):
    return space / "d" / "_delta_log" / f"{version:020}.{suffix}"


def test_every_version_through_changes_and_a_checkpoint(space):
    append(space, 0)
    append(space, 6).delete("id = 1")
    DeltaTable(space / "d").create_checkpoint()
    append(space, 12).update({"id": "id + 100"}, predicate="id = 7")
    DeltaTable(space / "d").optimize.compact()
    for version in range(6):
        found = space.table(view("delta", "d", versionAsOf=version) + "SELECT * FROM t ORDER BY id")
        assert found == expected(space, version)
    latest = expected(space)
    assert "no version 6" in space.error("SELECT * FROM delta.`d` VERSION AS OF 6")

    for version in range(3):
        log_file(space, version).unlink()
    assert space.table("SELECT * FROM delta.`d` ORDER BY id") == latest
    assert "lacks commit 0" in space.error("SELECT * FROM delta.`d` WITH (versionAsOf 1)")

    whole = log_file(space, 2, "checkpoint.parquet")
    actions = pq.read_table(whole)
    whole.unlink()
    pq.write_table(actions[:3], log_file(space, 2, f"checkpoint.{1:010}.{2:010}.parquet"))
    assert "lacks commit 0" in space.error("SELECT * FROM delta.`d`")
    pq.write_table(actions[3:], log_file(space, 2, f"checkpoint.{2:010}.{2:010}.parquet"))
    assert space.table("SELECT * FROM delta.`d` ORDER BY id") == latest


def test_pruning(space):
    append(space, 0)
    append(space, 6)
    query = "SELECT id FROM delta.`d` WHERE place = 'a b' AND id > 6"
    assert space.rows(query) == [("9",)]
    assert "1 of 3 partitions, 1 of 2 files" in space.text("EXPLAIN ANALYZE " + query)
    for file in (space / "d").glob("place=50*/*.parquet"):
        file.unlink()
    assert space.rows(query) == [("9",)]
    assert "log names" in space.error("SELECT sum(id) FROM delta.`d`")


@pytest.mark.parametrize("checkpoint", [False, True])
def test_statistics_in_the_log_spare_a_file(space, checkpoint):
    def add(n, text):
        moment = datetime.datetime(2024, 1, n, 0, 0, 0, 999, datetime.UTC)
        rows = pa.table({"n": [n], "day": [moment.date()], "seen": [moment], "s": pa.array([text], pa.string())})
        write_deltalake(space / "d", rows, mode="append")

    add(1, None)
    (first,) = (space / "d").glob("*.parquet")
    add(2, "x" * 200)
    if checkpoint:
        DeltaTable(space / "d").create_checkpoint()
    first.write_bytes(b"unreadable")
    tests = ["n > 1", "day = DATE'2024-01-02'", "seen > TIMESTAMP'2024-01-02 00:00:00.0005'", "s = repeat('x', 200)"]
    for condition in tests:
        assert space.rows(f"SELECT n FROM delta.`d` WHERE {condition}") == [("2",)]
    assert first.name in space.error("SELECT n FROM delta.`d` WHERE s IS NULL")


def test_types_added_columns_and_an_emptied_table(space):
    columns = {
        "day": [datetime.date(2024, 1, 31)],
        "seen": [datetime.datetime(2024, 1, 31, 12)],
        "price": [Decimal("1.50")],
        "s": [{"x": [1, 2]}],
    }
    write_deltalake(space / "d", pa.table(columns), partition_by=["day"])
    write_deltalake(space / "d", pa.table(columns | {"late": [True]}), mode="append", schema_mode="merge")
    types = {"day": "date", "seen": "timestamp_ntz", "price": "decimal(3,2)", "s": "struct<x:array<bigint>>"}
    assert space.types("delta.`d`") == types | {"late": "boolean"}
    assert space.rows("SELECT day, seen, price, s.x[1], late FROM delta.`d` ORDER BY late") == [
        ("2024-01-31", "2024-01-31 12:00:00", "1.50", "2", late) for late in (None, "true")
    ]
    DeltaTable(space / "d").delete()
    assert space.rows("SELECT count(*), max(day) FROM delta.`d`") == [("0", None)]


def test_refusals(space):
    assert "not a Delta table" in space.error("SELECT * FROM delta.`d`")
    append(space, 0, configuration={"delta.enableDeletionVectors": "true"})
    assert "deletionVectors" in space.error("SELECT * FROM delta.`d`")
    assert "timestampAsOf" in space.error(view("delta", "d", timestampAsOf="2024-01-01") + "SELECT * FROM t")
    assert "only be read" in space.error("INSERT OVERWRITE DIRECTORY 'd' USING delta SELECT 1")

    (metadata,) = (line for line in log_file(space, 0).read_text().splitlines() if line.startswith('{"metaData"'))
    action = json.loads(metadata)
    action["metaData"]["configuration"] = {"delta.columnMapping.mode": "name"}
    log_file(space, 1).write_text(json.dumps(action) + '\n{"protocol":{"minReaderVersion":2,"minWriterVersion":5}}')
    assert "columnMapping" in space.error("SELECT * FROM delta.`d`")
    log_file(space, 1).write_text('{"add":')
    assert "01.json is damaged" in space.error("SELECT * FROM delta.`d`")


def test_a_view_cannot_be_written_to(space):
    write_deltalake(space / "d", pa.table({"id": [1]}))
    assert "only be read" in space.error(view("delta", "d") + "INSERT OVERWRITE t VALUES (2)")
    assert space.rows("SELECT * FROM delta.`d`") == [("1",)]
