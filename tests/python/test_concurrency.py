"""Tables that change, and writers that die, while others use them."""

import contextlib
import io
import multiprocessing
import os
import random
import shutil
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

KEPT = 25


def churn(root, stop):
    """Adds a partition by renaming it into place, then deletes the oldest. Each has one file of three rows."""
    content = io.BytesIO()
    pq.write_table(pa.table({"v": [1, 2, 3]}), content)
    number = 0
    while not stop.is_set():
        (root / ".next").mkdir()
        (root / ".next/x.parquet").write_bytes(content.getvalue())
        os.rename(root / ".next", root / f"updateTime={number:012}")
        if number >= KEPT:
            shutil.rmtree(root / f"updateTime={number - KEPT:012}")
        number += 1


@contextlib.contextmanager
def churning(root):
    root.mkdir()
    context = multiprocessing.get_context("spawn")  # A fork would inherit other tests' threads' locks.
    stop = context.Event()
    process = context.Process(target=churn, args=(root, stop))
    process.start()
    try:
        while process.is_alive() and len(os.listdir(root)) <= KEPT:
            time.sleep(0.001)
        yield
        assert process.is_alive()
    finally:
        stop.set()
        process.join()


@pytest.mark.parametrize("table", ["db.events", "parquet.`events`"])
def test_queries_see_one_moment_of_a_changing_table(space, table):
    with churning(space / "events"):
        space.text(
            "CREATE DATABASE db; CREATE TABLE db.events (v BIGINT, updateTime STRING) USING parquet"
            " PARTITIONED BY (updateTime) LOCATION 'events'"
        )
        newest = (
            f"SELECT sum(v) AS v, max(updateTime) FROM {table}"
            f" WHERE updateTime = (SELECT max(updateTime) FROM {table});"
        )
        answers = [row for _ in range(10) for row in space.table(newest * 100) if row[0] != "v"]
        assert [row[0] for row in answers] == ["6"] * 1000
        assert int(answers[0][1]) < int(answers[-1][1])

        scan = f"SELECT sum(v) AS v, count(DISTINCT updateTime), min(updateTime), max(updateTime) FROM {table};"
        answers = [tuple(map(int, row)) for row in space.table(scan * 200) if row[0] != "v"]
        assert len(answers) == 200
        for total, count, oldest, newest in answers:
            assert count in (KEPT, KEPT + 1)
            assert (total, newest - oldest) == (6 * count, count - 1)


def contents(space):
    """The number of rows for each partition and writer."""
    return {(int(p), int(w)): int(n) for p, w, n in space.rows("SELECT p, writer, count(*) FROM t GROUP BY ALL")}


def debris(space):
    return [path.name for path in (space / "spark-warehouse/t").iterdir() if "miter" in path.name]


def test_killed_writers_leave_the_old_table_or_the_new(space):
    draw = random.Random(1)
    space.text("CREATE TABLE t (id BIGINT, writer INT, p INT) USING parquet PARTITIONED BY (p)")
    state, outcomes, delay = {}, {"old": 0, "new": 0}, 0.02
    for writer in range(200):
        mode, first = draw.choice(["append", "static", "dynamic"]), draw.randrange(6)
        verb = "INTO" if mode == "append" else "OVERWRITE"
        sql = f"INSERT {verb} t SELECT id, {writer}, {first} + id % 8 FROM range(4000)"
        kept = {
            key: n
            for key, n in state.items()
            if mode == "append" or (mode == "dynamic" and not 0 <= key[0] - first < 8)
        }
        new = kept | {(p, writer): 500 for p in range(first, first + 8)}
        process = space.start(
            sql, "--conf", f"spark.sql.sources.partitionOverwriteMode={mode.replace('append', 'static')}"
        )
        time.sleep(delay * draw.uniform(0.5, 1.3))
        process.kill()
        process.communicate()
        found = contents(space)
        assert found in (state, new)
        assert process.returncode != 0 or found == new
        outcomes["new" if found == new else "old"] += 1
        # Keeps the kills near the commit, however fast the machine is.
        delay *= 0.9 if found == new else 1.1
        state = found
    assert min(outcomes.values()) > 20
    space.text("INSERT INTO t VALUES (0, -1, 0)")
    assert debris(space) == []


def test_interrupted_commit_is_finished_by_a_reader(space):
    """The state after the commit point, with one of two files moved, as docs/formats.md gives it."""
    space.parquet("d/p=1/old.parquet", v=[1])
    space.parquet("d/p=1/new.parquet", v=[10])
    space.parquet("d/.miter-staging-x/.1", v=[100])
    steps = [
        "miter commit 1",
        ".miter-staging-x",
        "A0 p=1/new.parquet",
        "A1 p=2/new.parquet",
        "F p=1/old.parquet",
        "end",
    ]
    space.write("d/_miter_commit", "\0".join(steps) + "\0")
    assert space.rows("SELECT sum(v) FROM parquet.`d/p=1`") == [("10",)]
    assert space.rows("SELECT sum(v) FROM parquet.`d`") == [("110",)]
    space.write("d/_miter_commit", "\0".join(["miter commit 2", *steps[1:]]) + "\0")
    assert "later version" in space.error("SELECT sum(v) FROM parquet.`d`")


def finish(processes):
    for process in processes:
        _, err = process.communicate()
        assert process.returncode == 0, err


def test_writers_at_once_lose_nothing(space):
    create = "CREATE TABLE IF NOT EXISTS t (id BIGINT, writer INT, p INT) USING parquet PARTITIONED BY (p);"
    insert = "INSERT INTO t SELECT id, {0}, id % 3 FROM range(30); CREATE OR REPLACE VIEW v{0} AS SELECT 1 AS a;"
    finish([space.start(create + insert.format(writer) * 15) for writer in range(4)])
    assert contents(space) == {(p, writer): 150 for p in range(3) for writer in range(4)}
    assert len(space.rows("SHOW TABLES")) == 5
    assert debris(space) == []


def test_readers_never_see_half_an_overwrite(space):
    rows = "SELECT id, {} AS writer, id % 10 AS p FROM range(1000)"
    space.text("CREATE TABLE t USING parquet PARTITIONED BY (p) AS " + rows.format(0))
    writers = [space.start(f"INSERT OVERWRITE t {rows.format(writer)};" * 25) for writer in (1, 2)]
    check = (
        "SELECT count(*) AS n, count(DISTINCT a.writer), count_if(a.writer <> b.writer) FROM t a"
        " JOIN t b ON a.id = b.id + 1 WHERE a.p = 4 AND b.p = 3;"
    )
    seen = set(space.table(check * 10))
    while any(process.poll() is None for process in writers):
        seen |= set(space.table(check * 10))
    finish(writers)
    assert {row for row in seen if row[0] != "n"} == {("100", "1", "0")}
