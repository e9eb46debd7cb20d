"""miter serve, through the stock PySpark client and through bare gRPC."""

import os
import random
import socket
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest

grpc = pytest.importorskip("grpc", reason="needs pyspark[connect]")

from pyspark import errors  # noqa: E402
from pyspark.sql.connect import functions as F  # noqa: E402
from pyspark.sql.connect import proto  # noqa: E402
from pyspark.sql.connect.session import SparkSession  # noqa: E402
from pyspark.sql.types import LongType  # noqa: E402

pytestmark = pytest.mark.sanitized
ENDLESS = "SELECT max(id % 7) FROM range(1000000000000000)"


SESSIONS = []  # PySpark can deadlock when it collects an old session.


class Server:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        self.address, _, self.token = self.url.removeprefix("sc://").partition("/;token=")

    def session(self, url=None):
        session = SparkSession(url or self.url)
        SESSIONS.append(session)
        session.client.set_retry_policies([])
        return session

    def channel(self):
        return grpc.insecure_channel(self.address, [("grpc.use_local_subchannel_pool", 1)])

    def execute(self, channel, request):
        call = channel.unary_stream("/spark.connect.SparkConnectService/ExecutePlan")
        return call(request, metadata=[("authorization", f"Bearer {self.token}")], timeout=120)

    def error(self, channel, request):
        with pytest.raises(grpc.RpcError) as raised:
            list(self.execute(channel, request))
        return raised.value.details()

    def cpu_ticks(self):
        return sum(map(int, Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]))

    def wait_until_idle(self):
        for _ in range(120):
            before = self.cpu_ticks()
            time.sleep(0.5)
            if self.cpu_ticks() == before:
                return
        pytest.fail("The server is still working.")


@pytest.fixture(scope="module")
def server(miter, tmp_path_factory):
    command = [miter.path, "serve", "--port", "0", "--conf", "my.key=start"]
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable}
    folder = tmp_path_factory.mktemp("server")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, cwd=folder) as process:
        yield Server(process)
        status = process.poll()
        process.kill()
    assert status is None


@pytest.fixture
def spark(server):
    session = server.session()
    yield session
    session.stop()


def request_for(relation):
    return proto.ExecutePlanRequest(session_id=str(uuid.uuid4()), plan=proto.Plan(root=relation)).SerializeToString()


def sql_request(text):
    return request_for(proto.Relation(sql=proto.SQL(query=text)))


@pytest.mark.parametrize("token", ["", "/;token=wrong"])
def test_needs_the_token(server, token):
    with pytest.raises(Exception, match="token is missing or wrong"):
        server.session(f"sc://{server.address}{token}").range(1).collect()


def test_sessions_are_isolated(server, spark):
    other = server.session()
    spark.conf.set("my.key", "changed")
    spark.range(2).createTempView("mine")
    spark.range(3).createGlobalTempView("ours")
    assert (other.conf.get("my.key"), other.catalog.tableExists("mine")) == ("start", False)
    assert other.table("global_temp.ours").count() == 3
    other.stop()


def test_a_command_runs_once(spark):
    spark.sql("CREATE TABLE once (a INT) USING parquet")
    inserted = spark.sql("INSERT INTO once VALUES (1)")
    assert (inserted.collect(), inserted.collect(), spark.table("once").count()) == ([], [], 1)


def test_progress_of_a_long_query(spark):
    seen = []

    def handler(stages, inflight_tasks, operation_id, done):
        if not done:
            seen.append(stages[-1])
            if len(seen) == 2:
                spark.interruptOperation(operation_id)

    spark.registerProgressHandler(handler)
    with pytest.raises(Exception, match="OPERATION_CANCELED"):
        spark.sql("SELECT max(id % 7) FROM range(1000000000000)").collect()
    assert 0 < seen[0].num_completed_tasks < seen[1].num_completed_tasks < seen[1].num_tasks
    assert not seen[1].done


def test_formatted_explain(spark, capsys):
    spark.range(3).filter("id > 1").explain("formatted")
    assert "(1) Range" in capsys.readouterr().out


def test_a_cache_is_never_stale(spark, tmp_path):
    spark.range(3).write.parquet(str(tmp_path / "t"))
    cached = spark.read.parquet(str(tmp_path / "t")).alias("t").cache()
    assert cached.select("t.id").count() == 3
    spark.range(2).write.mode("append").parquet(str(tmp_path / "t"))
    assert cached.count() == 5


def test_a_batch_that_is_cut_into_messages(spark):
    assert spark.sql("SELECT repeat(repeat('ab', 1000), 35000) AS s").toArrow()["s"][0].as_buffer().size == 70_000_000


def test_random_splits_of_a_join_are_disjoint(spark):
    joined = spark.range(200000).join(spark.range(200000).hint("shuffle_hash"), "id").groupBy("id").count()
    first, second = joined.randomSplit([1.0, 1.0], 3)
    assert first.union(second).agg(F.count("*"), F.countDistinct("id")).first() == (200000, 200000)
    alike = spark.range(1000).select(F.lit(1)).randomSplit([1.0, 1.0], 3)
    assert 400 < alike[0].count() == 1000 - alike[1].count() < 600


def test_dropping_an_ambiguous_column(spark):
    both = spark.range(1).crossJoin(spark.range(1))
    assert both.drop("id").columns == []
    with pytest.raises(errors.AnalysisException, match="AMBIGUOUS_REFERENCE"):
        both.drop(F.col("id")).collect()


def test_columns_by_pattern(spark):
    frame = spark.sql("SELECT 1 AS a1, 2 AS A2, 3 AS ba1")
    assert frame.select("ba1", frame.colRegex("`a.`"), frame.colRegex("ba1")).columns == ["ba1", "a1", "A2", "ba1"]


def test_a_long_error_arrives(spark):
    with pytest.raises(errors.SparkRuntimeException, match="東京"):
        spark.sql("SELECT raise_error(repeat('東京', 5000))").collect()


def test_interrupt(spark):
    def run():
        spark.addTag("long")
        return spark.sql(ENDLESS).collect()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(run)
        while not spark.interruptTag("long"):
            assert spark.interruptTag("other") == []
        with pytest.raises(errors.PySparkException, match="OPERATION_CANCELED"):
            running.result(60)
    assert spark.range(4).count() == 4


def test_a_failing_or_dying_worker_fails_only_its_query(spark):
    def count_with(function):
        return spark.range(10).select(F.udf(function, LongType())("id").alias("x")).agg(F.sum("x")).first()[0]

    with pytest.raises(errors.PythonException, match="(?s)Traceback.*ZeroDivisionError"):
        count_with(lambda x: 1 // x)
    with pytest.raises(errors.PythonException, match=r"exited unexpectedly \(status 3\)"):
        count_with(lambda x: __import__("os")._exit(3))
    with pytest.raises(errors.PythonException, match="truncated"):  # Spark makes these NULL, silently.
        count_with(lambda x: x + 0.5)
    assert count_with(lambda x: x) == 45


def test_many_clients_of_which_some_vanish(server):
    started = threading.Barrier(32)

    def client(number):
        started.wait()
        if number % 4 == 0:
            with server.channel() as channel:
                call = server.execute(channel, sql_request(ENDLESS if number % 8 else "SELECT * FROM range(20000000)"))
                time.sleep(0.5)
            return call.cancelled() or call.done()
        session = server.session()
        rows = session.range(number * 1000).join(session.range(0, 100000, 2), "id").count()
        session.stop()
        return rows == number * 500

    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(client, range(32)))
    server.wait_until_idle()


def field(number, content):
    prefix, length = bytes([number << 3 | 2]), len(content)
    while length >= 128:
        prefix, length = prefix + bytes([length & 127 | 128]), length >> 7
    return prefix + bytes([length]) + content


def test_bad_messages_get_errors(server, spark):
    relation = b""
    for _ in range(6000):
        relation = field(8, field(1, relation))
    with server.channel() as channel:
        assert "10,000 levels" in server.error(channel, field(1, b"s") + field(3, field(1, relation)))
        assert "larger than 128 MB" in server.error(channel, field(1, b"s") + field(4, bytes(129 << 20)))
        assert "malformed" in server.error(channel, b"\x0a\x7fshort")
        assert "no plan" in server.error(channel, field(1, b"s"))
    with socket.create_connection(("127.0.0.1", int(server.address.partition(":")[2]))) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert spark.range(4).count() == 4


def test_sessions_past_the_limit_are_refused(miter):
    def ask(number):
        return config(field(1, b"%d" % number) + field(3, field(2, b"")), metadata=token, timeout=120)

    command = [miter.path, "serve", "--port", "0", "--memory", "200m"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            server = Server(process)
            token = [("authorization", f"Bearer {server.token}")]
            with server.channel() as channel:
                config = channel.unary_unary("/spark.connect.SparkConnectService/Config")
                for number in range(10_000):
                    ask(number)
                with pytest.raises(grpc.RpcError, match="TOO_MANY_SESSIONS"):
                    ask(10_000)
                assert ask(0)
        finally:
            process.kill()


def test_a_row_larger_than_a_request_arrives(spark):
    assert len(spark.sql("SELECT repeat('a', 140000000)").first()[0]) == 140_000_000


def test_damaged_plans_never_end_the_server(server, spark):
    rows = pa.table({"a": [1, None], "s": ["x", "longer than twelve"], "l": [[1.5], []], "t": [{"b": True}, None]})
    local = spark.createDataFrame(rows)
    plans = [
        local,
        local.fillna(0).groupBy("s").agg(F.sum(local.a + 1).cast("decimal(9,2)")).join(local, "s").sort("a"),
    ]
    requests = [request_for(frame._plan.plan(spark.client)) for frame in plans]
    draw, answered = random.Random(1), 0
    with server.channel() as channel:
        for _ in range(600):
            request = bytearray(draw.choice(requests))
            request[draw.randrange(40, len(request))] ^= 1 << draw.randrange(8)
            try:
                answered += len(list(server.execute(channel, bytes(request)))) > 0
            except grpc.RpcError as error:
                assert error.code() == grpc.StatusCode.INTERNAL and "INTERNAL_ERROR" not in error.details()
    assert 0 < answered < 600


def test_transpose_orders_columns_by_the_index_and_widens_values(spark):
    frame = spark.sql("SELECT * FROM VALUES (1, 10, 0.5D), (2, 9, NULL), (3, NULL, 7D) t(a, k, b)")
    turned = frame.transpose("k")
    assert turned.columns == ["key", "9", "10"]
    assert [tuple(row) for row in turned.collect()] == [("a", 2.0, 1.0), ("b", None, 0.5)]
    with pytest.raises(errors.PySparkException, match="TRANSPOSE_EXCEED_ROW_LIMIT"):
        spark.range(501).withColumn("v", F.lit(1)).transpose().collect()


def test_frequent_items_hold_all_above_the_support(spark):
    frame = spark.range(100).selectExpr("if(id < 60, 7, id) a", "if(id % 3 > 0, NULL, id) b")
    found = frame.freqItems(["a", "b"], 0.5).first()
    assert 7 in found.a_freqItems and None in found.b_freqItems
    assert len(found.a_freqItems) <= 2


def test_same_semantics_sees_values_but_not_names(spark):
    def frame(value, name):
        return spark.createDataFrame([(value,)], "x int").select((F.col("x") + 1).alias(name))

    assert frame(1, "a").sameSemantics(frame(1, "b"))
    assert frame(1, "a").semanticHash() == frame(1, "b").semanticHash()
    assert not frame(1, "a").sameSemantics(frame(2, "a"))
    pair = spark.range(3).selectExpr("id a", "-id b")
    assert not pair.select("a").sameSemantics(pair.select("b"))


def test_a_created_table_lists_each_input_file_once(spark, tmp_path):
    spark.range(3).write.parquet(str(tmp_path / "t"))
    table = spark.catalog.createTable("over_files", path=str(tmp_path / "t"), source="parquet")
    assert table.count() == 3
    assert table.union(table).inputFiles() == sorted(path.as_uri() for path in (tmp_path / "t").glob("*.parquet"))
    spark.sql("DROP TABLE over_files")
