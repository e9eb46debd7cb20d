"""Writing to each kind of store."""

import itertools
import os
import signal
import subprocess
import sys
import threading

import pyarrow.dataset as ds
import pytest
from client import MITER, conf, error, finish, rows, rows_of, start, texts
from proxy import Fault

TOTAL = "SELECT count(*), sum(v) FROM parquet.`$/t`"
VIEW = "CREATE TEMP VIEW t USING parquet OPTIONS (path '$/t');"
FIRST = "CREATE TABLE made USING parquet PARTITIONED BY (k) LOCATION '$/t' AS SELECT id v, id % 2 k FROM range(4)"
OVERWRITE = VIEW + "INSERT OVERWRITE t SELECT id + 100, id % 2 + 1 FROM range(6)"
OLD, NEW = [texts(4, 6)], [texts(6, 615)]


@pytest.fixture
def table(store, tmp_path):
    rows(store, FIRST, f"--conf=spark.sql.warehouse.dir={tmp_path / 'warehouse'}")


def as_others_read(store, name, tmp_path):
    return ds.dataset(store.download(name, tmp_path / "copy"), partitioning="hive").to_table()


def debris(store):
    return [name for name in store.files("t") if ".miter-" in name or "_miter_commit" in name]


def is_change(request):
    """HDFS takes two requests to write a file, and only the second changes anything."""
    return (
        request.method != "GET"
        and request.method != "HEAD"
        and ("op=CREATE" not in request.target or "namenoderpc" in request.target)
    )


def test_partition_values_stay_text(store, tmp_path):
    values = ["a b", "a+b", "50%", "a/b", "..", "a&b=c", "a?b#c", "a:b;c", "<é漢>", "a\\\\b", "a\\nb", "%2F", "*"]
    listed = ", ".join(f"({i}, '{value}')" for i, value in enumerate(values))
    create = f"CREATE TABLE t USING parquet PARTITIONED BY (k) LOCATION '$/t' AS SELECT * FROM VALUES {listed} x(v, k);"
    expected = [value.replace("\\\\", "\\").replace("\\n", "\n") for value in values]
    found = rows(store, create + "SELECT k FROM t ORDER BY v", f"--conf=spark.sql.warehouse.dir={tmp_path}")
    assert found == [(value,) for value in expected]
    assert as_others_read(store, "t", tmp_path).sort_by("v")["k"].to_pylist() == expected
    rows(store, VIEW + "INSERT OVERWRITE t VALUES (1, 'x')")
    assert {name.partition("/")[0] for name in store.files("t")} == {"_SUCCESS", "_miter_version", "k=x"}


@pytest.mark.parametrize("format_name", ["parquet", "csv", "json", "text"])
def test_each_format(store, format_name):
    write = f"INSERT OVERWRITE DIRECTORY '$/t' USING {format_name} SELECT string(id) FROM range(1000);"
    assert rows(store, f"{write}{write}SELECT count(*), sum(int(v)) FROM {format_name}.`$/t` x(v)") == [
        texts(1000, 499500)
    ]


def test_a_large_file_survives_faults(store, proxy, tmp_path):
    count, seen = 2_500_000, set()

    def rule(request):
        is_first = request.target not in seen
        seen.add(request.target)
        return Fault.LOSE if is_first and is_change(request) and not request.target.endswith("uploads=") else None

    proxy.rule = rule
    query = f"SELECT /*+ COALESCE(1) */ id v, xxhash64(id) noise FROM range({count})"
    rows(store.through(proxy), f"INSERT OVERWRITE DIRECTORY '$/t' USING parquet OPTIONS (compression 'none') {query}")
    values = as_others_read(store, "t", tmp_path)["v"].to_numpy()
    assert (len(values), values.sum(), debris(store)) == (count, count * (count - 1) // 2, [])
    assert store.url("").startswith("hdfs") or any("partNumber=2" in request.target for request in proxy.requests)


@pytest.mark.usefixtures("table")
def test_a_failed_write_leaves_nothing(store):
    before = store.files("t")
    failing = "SELECT id / (id - 299999) v, id % 3 k FROM range(300000)"
    assert "DIVIDE_BY_ZERO" in error(
        store, f"SET spark.sql.files.maxRecordsPerFile=20000;{VIEW}INSERT OVERWRITE t {failing}"
    )
    assert store.files("t") == before
    assert "DIVIDE_BY_ZERO" in error(store, f"INSERT OVERWRITE DIRECTORY '$/new' USING parquet {failing}")
    assert "PATH_NOT_FOUND" in error(store, "SELECT * FROM parquet.`$/new`")


def changes_of_an_overwrite(store, proxy):
    proxy.requests.clear()
    rows(store.through(proxy), OVERWRITE)
    return sum(map(is_change, proxy.requests))


def expire_claims(store):
    """Saves waiting for a dead writer's lease."""
    for folder in ("t", "_miter_catalog.work"):
        for name in store.files(folder):
            if name.startswith(".miter-lock-"):
                store.delete(f"{folder}/{name}")


def run_until_change(store, proxy, fatal, sql, *flags):
    """Kills miter at that change, and returns whether it never came. From then on the proxy denies all changes."""
    changes = itertools.count()

    def rule(request):
        if is_change(request) and next(changes) >= fatal:
            process.kill()
            return Fault.DENY

    proxy.rule = rule
    process = start(store.through(proxy), sql, *flags)
    message = finish(process)[1]
    assert process.returncode in (0, -signal.SIGKILL), message
    expire_claims(store)
    proxy.rule = lambda request: Fault.DENY if is_change(request) else None
    return process.returncode == 0


def restore(store):
    rows(store, VIEW + "INSERT OVERWRITE t SELECT id, id % 2 FROM range(4)")


@pytest.mark.usefixtures("table")
def test_a_writer_that_dies_at_any_request(store, proxy):
    """First a reader that may not write sees old or new, and then one that may sees the same."""
    outcomes = set()
    for fatal in range(changes_of_an_overwrite(store, proxy)):
        restore(store)
        run_until_change(store, proxy, fatal, OVERWRITE)
        seen = rows(store.through(proxy), TOTAL)
        assert seen in (OLD, NEW) and rows(store, TOTAL) == seen, fatal
        assert "_miter_commit" not in store.files("t")
        outcomes.add(seen == NEW)
    assert outcomes == {False, True}


@pytest.mark.usefixtures("table")
def test_a_store_that_fails_from_any_request_on(store, proxy):
    for first in range(0, changes_of_an_overwrite(store, proxy), 2):
        restore(store)
        changes = itertools.count()
        proxy.rule = lambda r, changes=changes, first=first: (
            Fault.DENY if is_change(r) and next(changes) >= first else None
        )
        process = start(store.through(proxy), OVERWRITE)
        message = finish(process)[1]
        expire_claims(store)
        is_committed = process.returncode == 0 or "is committed;" in message
        allowed = [NEW] if is_committed else [OLD, NEW] if "wholly or not at all" in message else [OLD]
        assert rows(store, TOTAL) in allowed, message


@pytest.mark.usefixtures("table")
def test_a_stalled_writer_loses_its_lock(store, proxy):
    holding, resumed = threading.Event(), threading.Event()

    def rule(request):
        if is_change(request) and ".record" in request.target and not holding.is_set():
            stalled.send_signal(signal.SIGSTOP)
            holding.set()
            resumed.wait(120)

    proxy.rule = rule
    stalled = start(store.through(proxy), OVERWRITE, *conf(leaseSeconds=2))
    try:
        assert holding.wait(60)
        rows(store, VIEW + "INSERT INTO t VALUES (1000, 0)")
    finally:
        stalled.send_signal(signal.SIGCONT)
        resumed.set()
    assert "CONCURRENT_WRITE" in finish(stalled)[1]
    assert rows(store, TOTAL) == [texts(5, 1006)]


@pytest.mark.usefixtures("table")
def test_a_slow_writer_keeps_its_lock(store, proxy):
    renewals = threading.Semaphore(0)

    def rule(request):
        if request.method == "PUT" and ".miter-lock-" in request.target and "namenoderpc" not in request.target:
            renewals.release()
        if is_change(request) and ".record" in request.target and not others:
            others.append(start(store, VIEW + "INSERT INTO t VALUES (1000, 0)"))
            assert all(renewals.acquire(timeout=60) for _ in range(9))

    proxy.rule, others = rule, []
    rows(store.through(proxy), OVERWRITE, *conf(leaseSeconds=2))
    rows_of(others[0])
    assert rows(store, TOTAL) == [texts(7, 1615)]


@pytest.mark.usefixtures("table")
def test_concurrent_writers(store):
    for process in [start(store, VIEW + f"INSERT INTO t VALUES ({10**i}, 0), (0, {i})") for i in range(1, 6)]:
        rows_of(process)
    assert rows(store, TOTAL) == [texts(14, 111116)]
    writers = [start(store, VIEW + f"INSERT OVERWRITE t SELECT {i}, id + {i} FROM range(3)") for i in range(1, 5)]
    while any(process.poll() is None for process in writers):
        assert rows(store, TOTAL) in [[texts(14, 111116)], *([texts(3, 3 * i)] for i in range(1, 5))]
    for process in writers:
        rows_of(process)
    assert rows(store, TOTAL)[0][0] == "3" and debris(store) == []


def test_a_warehouse_on_the_store(store):
    warehouse = f"--conf=spark.sql.warehouse.dir={store.url('w')}"
    for process in [start(store, f"CREATE TABLE t{i} AS SELECT {i} v", warehouse) for i in range(3)]:
        rows_of(process)
    assert [name for _, name, _ in rows(store, "SHOW TABLES", warehouse)] == ["t0", "t1", "t2"]
    script = """CREATE DATABASE d; CREATE TABLE d.p (v INT, k INT) PARTITIONED BY (k);
        INSERT INTO d.p VALUES (1, 1), (2, 2), (3, 3); ALTER TABLE d.p DROP PARTITION (k = 1);
        ALTER TABLE d.p ADD PARTITION (k = 9); SET spark.sql.sources.partitionOverwriteMode = dynamic;
        INSERT OVERWRITE d.p VALUES (20, 2); CREATE OR REPLACE TABLE t0 AS SELECT 'new' s; TRUNCATE TABLE t1;
        SHOW PARTITIONS d.p"""
    assert rows(store, script, warehouse) == [("k=2",), ("k=3",), ("k=9",)]
    sql = "SELECT sum(v), (SELECT s FROM t0), (SELECT count(*) FROM t1) FROM d.p"
    assert rows(store, sql, warehouse) == [("23", "new", "0")]
    assert "UNSUPPORTED_OVERWRITE" in error(store, "INSERT OVERWRITE DIRECTORY '$/w' USING csv SELECT 1", warehouse)
    rows(store, "DROP DATABASE d CASCADE; DROP TABLE t0; DROP TABLE t1; DROP TABLE t2", warehouse)
    assert store.files("w") == ["_miter_catalog.sqlite"]


def test_a_replacement_that_dies_at_any_request(store, proxy):
    warehouse = f"--conf=spark.sql.warehouse.dir={store.url('')}"
    old, new = "CREATE OR REPLACE TABLE t AS SELECT 1 a", "CREATE OR REPLACE TABLE t AS SELECT 'x' b, 2 c"
    outcomes = set()
    for fatal in itertools.count():
        rows(store, old, warehouse)
        succeeded = run_until_change(store, proxy, fatal, new, warehouse)
        seen = rows(store.through(proxy), "SELECT * FROM t", warehouse)
        assert seen in ([("1",)], [("x", "2")]) and rows(store, "SELECT * FROM t", warehouse) == seen, fatal
        outcomes.add(seen[0])
        if succeeded:
            break
    assert len(outcomes) == 2


def test_a_table_that_is_replaced_after_analysis(store, proxy, tmp_path):
    warehouse = f"--conf=spark.sql.warehouse.dir={tmp_path}"
    replace = "CREATE OR REPLACE TABLE t LOCATION '$/t' AS SELECT "
    rows(store, replace + "1 a", warehouse)
    requests = itertools.count()

    def rule(request):
        if "_miter_definition" not in request.target and next(requests) == 0:
            rows(store, replace + "2 b", warehouse)

    proxy.rule = rule
    assert rows(store.through(proxy), "SELECT * FROM t", warehouse) == [("2",)]


@pytest.mark.usefixtures("table")
def test_an_external_table_keeps_a_dropped_partition(store, tmp_path):
    warehouse = f"--conf=spark.sql.warehouse.dir={tmp_path / 'warehouse'}"
    assert rows(store, "ALTER TABLE made DROP PARTITION (k = 1); SELECT sum(v) FROM made", warehouse) == [("2",)]
    assert rows(store, "MSCK REPAIR TABLE made; SELECT sum(v) FROM made", warehouse) == [("6",)]


def test_a_pyspark_job(store, tmp_path):
    job = os.path.join(os.path.dirname(__file__), "store_job.py")
    command = [MITER, "run", job, store.url("j"), *(f"{key}={value}" for key, value in store.settings.items())]
    environment = store.bare_env | {"PYSPARK_PYTHON": sys.executable}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    assert {name.partition("/")[0] for name in store.files("j")} == {"lines", "moved"}
