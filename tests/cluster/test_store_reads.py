"""Reading from each kind of store."""

import gzip
import itertools
import signal
import threading
import time

import deltalake
import numpy as np
import pyarrow as pa
import pytest
from client import conf, error, finish, parquet, rows, start, texts
from proxy import Fault

NEWEST = "SELECT min(day), count(*), sum(v) FROM parquet.`$/t` WHERE day = (SELECT max(day) FROM parquet.`$/t`)"
TOTAL = "SELECT count(*), sum(v) FROM parquet.`$/t`"


def is_read(request):
    return "range" in request.headers or ("op=OPEN" in request.target and "namenoderpcaddress" in request.target)


def bytes_asked(proxy):
    spans = [r.headers["range"][6:].split("-") for r in proxy.requests if "range" in r.headers]
    lengths = [r.target.partition("length=")[2].partition("&")[0] for r in filter(is_read, proxy.requests)]
    return sum(int(last) - int(first) + 1 for first, last in spans) + sum(map(int, filter(None, lengths)))


def wide_file(seed, count=400_000):
    """Four columns of 3.2 MB, in four row groups."""
    columns = {name: np.random.default_rng([seed, i]).integers(0, 1 << 40, count) for i, name in enumerate("abcv")}
    options = {"row_group_size": count // 4, "compression": "none", "use_dictionary": False, "write_page_index": True}
    return parquet(options, **columns), columns


def test_each_format_and_way_to_name_files(store):
    count = 300_000
    store.put("p/a.parquet", parquet(v=[1, 2]))
    store.put("p/b.parquet", parquet(v=[4]))
    store.put("p/_hidden.parquet", parquet(v=[100]))
    store.put("c/x.csv", "".join(f'{i},"two\nlines {i}"\n' for i in range(count)).encode())
    store.put("j/x.json.gz", gzip.compress(b'{"v": 1}\n{"v": 7}\n'))
    store.put("j/empty.json", b"")
    store.put("x/lines.txt", "".join(f"line number {i}\n" for i in range(count)).encode())
    sums = ["p", "p/", "p/a.parquet", "p/[b-z].*", "{p,q}/{a,b}.parquet", "*/b.parquet", "q/../p"]
    sql = " UNION ALL ".join(f"SELECT {i} i, sum(v) FROM parquet.`$/{path}`" for i, path in enumerate(sums))
    assert [total for _, total in rows(store, sql + " ORDER BY i")] == ["7", "7", "3", "4", "7", "4", "7"]
    view = "CREATE TEMP VIEW c USING csv OPTIONS (path '$/c', inferSchema true, multiLine true);"
    assert rows(store, view + "SELECT count(*), sum(_c0) FROM c") == [texts(count, sum(range(count)))]
    assert rows(store, "SELECT sum(v) FROM json.`$/j`") == [("8",)]
    assert rows(store, "SELECT sum(int(substr(value, 13))) FROM text.`$/x`") == [texts(sum(range(count)))]
    assert "PATH_NOT_FOUND" in error(store, "SELECT * FROM parquet.`$/p/a`")


def test_delta(store, tmp_path):
    for version in range(5):
        table = pa.table({"k": [f"a b%{version % 2}"], "v": [version]})
        deltalake.write_deltalake(tmp_path, table, mode="append", partition_by=["k"])
        if version == 2:
            deltalake.DeltaTable(tmp_path).create_checkpoint()
    store.upload(tmp_path, "d")
    assert rows(store, "SELECT k, sum(v) FROM delta.`$/d` GROUP BY k ORDER BY k") == [("a b%0", "6"), ("a b%1", "4")]
    lost = next(name for name in store.files("d") if name.startswith("k="))
    store.delete(f"d/{lost}")
    assert lost in error(store, "SELECT sum(v) FROM delta.`$/d`")


def test_odd_names_stay_text(store):
    names = ["a b", "a+b", "a%20b", "a&op=DELETE", "a?x#y", "a;b,c", "<a>'\"", "é漢", "a~!@$^()"]
    store.put_all({f"t/{name}/{name}.parquet": parquet(v=[1 << i]) for i, name in enumerate(names)})
    assert rows(store, "SELECT sum(v) FROM parquet.`$/t/*`") == [texts(2 ** len(names) - 1)]
    sql = " UNION ALL ".join(f"SELECT v FROM parquet.`$/t/{name}/{name}.parquet`" for name in names)
    assert rows(store, sql + " ORDER BY v") == [texts(1 << i) for i in range(len(names))]


def test_only_wanted_columns_are_fetched_in_few_requests(store, proxy):
    content, columns = wide_file(1)
    store.put("t/a.parquet", content)
    assert rows(store.through(proxy), TOTAL) == [texts(400_000, columns["v"].sum())]
    assert bytes_asked(proxy) < len(content) / 3
    proxy.requests.clear()
    total = sum(int(column.sum()) for column in columns.values())
    assert rows(store.through(proxy), "SELECT sum(a + b + c + v) FROM parquet.`$/t`") == [texts(total)]
    assert sum(map(is_read, proxy.requests)) == 5  # The footer, and four row groups.


def test_a_limit_ends_a_scan_whose_fetches_are_under_way(store):
    content, columns = wide_file(6)
    store.put_all({f"t/{i}.parquet": content for i in range(4)})
    assert rows(store, "SELECT v FROM parquet.`$/t` LIMIT 1") == [texts(columns["v"][0])]


def test_a_small_budget_reads_page_by_page(store):
    content, columns = wide_file(2, 1_600_000)
    store.put("t/a.parquet", content)
    sql = "SELECT sum(a - b + c - v) FROM parquet.`$/t` WHERE a >= 0"
    expected = columns["a"] - columns["b"] + columns["c"] - columns["v"]
    assert rows(store, sql, "--memory=32m") == [texts(expected.sum())]


def test_requests_overlap(store, proxy):
    """Each read waits until eight are under way, so one at a time would fail."""
    store.put_all({f"t/{i}.parquet": parquet(v=[i]) for i in range(24)})
    arrived, together = itertools.count(1), threading.Event()

    def rule(request):
        if is_read(request) and int(request.target.partition(".parquet")[0].rpartition("/")[2]) >= 8:
            if next(arrived) == 8:
                together.set()
            return None if together.wait(20) else Fault.DENY

    proxy.rule = rule
    assert rows(store.through(proxy), TOTAL, "--threads=1") == [texts(24, sum(range(24)))]


def test_the_newest_partition_takes_a_handful_of_requests(store, proxy):
    store.put_all({f"t/day={day}/a.parquet": parquet(v=[day]) for day in range(3)})
    assert rows(store.through(proxy), NEWEST) == [texts(2, 1, 2)]
    few = len(proxy.requests)
    store.put_all({f"t/day={day}/a.parquet": parquet(v=[day]) for day in range(3, 250)})
    proxy.requests.clear()
    assert rows(store.through(proxy), NEWEST) == [texts(249, 1, 249)]
    pages = [r for r in proxy.requests if "continuation-token" in r.target or "startAfter" in r.target]
    assert len(proxy.requests) - len(pages) == few <= 8
    proxy.requests.clear()
    assert rows(store.through(proxy), TOTAL + " WHERE day IN (7, 9)") == [texts(2, 16)]
    assert {day for day in range(250) for r in proxy.requests if f"day={day}/" in r.target} == {7, 9, 249}
    assert rows(store, TOTAL) == [texts(250, sum(range(250)))]


@pytest.mark.parametrize("fault", [Fault.THROTTLE, Fault.CUT, Fault.LOSE])
def test_each_request_is_retried(store, proxy, fault):
    content, columns = wide_file(3, 100_000)
    store.put("t/day=1/a.parquet", content)
    seen = set()

    def rule(request):
        name = (request.target, request.headers.get("range"))
        is_first = name not in seen
        seen.add(name)
        return fault if is_first else None

    proxy.rule = rule
    assert rows(store.through(proxy), TOTAL) == [texts(100_000, columns["v"].sum())]


def test_a_silent_server_is_asked_again(store, proxy):
    store.put("t/a.parquet", parquet(v=[5]))
    reads = itertools.count()
    proxy.rule = lambda request: Fault.STALL if is_read(request) and next(reads) == 0 else None
    assert rows(store.through(proxy), TOTAL, *conf(timeoutSeconds=1)) == [("1", "5")]


def test_retries_are_bounded_and_refusals_final(store, proxy):
    for fault, count, reason in [(Fault.THROTTLE, 3, "in 3 attempts"), (Fault.DENY, 1, "403")]:
        proxy.rule = lambda request, fault=fault: fault
        proxy.requests.clear()
        message = error(store.through(proxy), TOTAL, *conf(attempts=3))
        assert store.url("t") in message and reason in message
        assert len(proxy.requests) == count


def test_a_wait_can_be_interrupted(store, proxy):
    store.put("t/a.parquet", parquet(v=[5]))
    waiting = threading.Event()
    proxy.rule = lambda request: (waiting.set() or Fault.STALL) if is_read(request) else None
    process = start(store.through(proxy), TOTAL, *conf(timeoutSeconds=3600))
    assert waiting.wait(60)
    process.send_signal(signal.SIGINT)
    assert "OPERATION_CANCELED" in finish(process)[1]


def test_a_file_that_is_replaced_is_never_read_in_part(store, proxy):
    (old, _), (new, columns) = wide_file(4), wide_file(5)
    store.put("t/a.parquet", old)
    reads = itertools.count()
    proxy.rule = lambda request: store.put("t/a.parquet", new) if is_read(request) and next(reads) == 3 else None
    assert rows(store.through(proxy), TOTAL) == [texts(400_000, columns["v"].sum())]


def test_files_that_keep_vanishing_are_named(store, proxy):
    store.put("t/0.parquet", parquet(v=[1]))
    numbers = itertools.count()

    def rule(request):
        if is_read(request):
            number = next(numbers)
            store.put(f"t/{number + 1}.parquet", parquet(v=[1]))
            store.delete(f"t/{number}.parquet")

    proxy.rule = rule
    message = error(store.through(proxy), TOTAL)
    assert "FILE_NOT_EXIST" in message and store.url(f"t/{next(numbers) - 1}.parquet") in message


def test_a_table_that_gains_a_partition_at_each_request(store, proxy):
    store.put_all({f"t/day={day}/a.parquet": parquet(v=[day]) for day in range(20)})
    days = itertools.count(20)

    def rule(request):
        day = next(days)
        store.put(f"t/day={day}/a.parquet", parquet(v=[day]))
        store.delete(f"t/day={day - 20}")

    proxy.rule = rule
    [(day, count, total)] = rows(store.through(proxy), NEWEST)
    assert (count, total) == ("1", day) and int(day) >= 19 and len(proxy.requests) <= 8


@pytest.mark.parametrize("writer", ["miter", "other"])
def test_a_rolling_table(store, tmp_path, writer):
    """Day d holds three rows of d. The table keeps its last five days."""
    warehouse = f"--conf=spark.sql.warehouse.dir={tmp_path}"
    properties = "TBLPROPERTIES ('miter.retention.partitions' = 5)"
    rows(store, f"CREATE TABLE t (v INT, day INT) PARTITIONED BY (day) LOCATION '$/t' {properties}", warehouse)

    def add(day):
        if writer == "miter":
            rows(store, f"INSERT INTO t SELECT /*+ REPARTITION(3) */ {day}, {day} FROM range(3)", warehouse)
        else:
            store.put(f"t/day={day}/a.parquet", parquet(v=[day] * 3))
            store.delete(f"t/day={day - 5}")
            time.sleep(0.03)

    add(0)
    roller = threading.Thread(target=lambda: [add(day) for day in range(1, 16 if writer == "miter" else 40)])
    roller.start()
    newest = 0
    while roller.is_alive():
        [(day, count, total)] = rows(store, NEWEST)
        assert int(day) >= newest and (count, total) == texts(3, 3 * int(day))
        newest = int(day)
        process = start(store, "SELECT min(day), max(day), count(*), sum(v) FROM parquet.`$/t`")
        out, err = finish(process)
        if process.returncode:
            assert "FILE_NOT_EXIST" in err and store.url("t/day=") in err
            continue
        first, last, count, total = map(int, out.split()[-1].split(","))
        assert first in ({max(last - 4, 0)} if writer == "miter" else {max(last - 4, 0), last - 5})
        assert (count, total) == (3 * (last - first + 1), 3 * sum(range(first, last + 1)))
    roller.join()
    assert rows(store, NEWEST)[0][0] == ("15" if writer == "miter" else "39")
