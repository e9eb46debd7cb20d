"""Three Ray nodes on this machine, reading from S3. The answers are DuckDB's, or are worked out here."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import duckdb
import pytest

from bench import joins, tpch
from bench.answers import MITER_TOLERANCE, difference
from bench.cluster import SqlSession
from bench.peers import duckdb_peer
from bench.ray_cluster import RayCluster

pytestmark = pytest.mark.real_server
MITER = Path(os.environ.get("MITER", "build/miter")).resolve()
JOBS = Path(__file__).parents[1] / "python/jobs"
EXAMPLES = Path(__file__).parents[2] / "examples"
NODES = 3
ROWS = 900_000
DIM_ROWS = 200_000


@pytest.fixture(scope="module")
def cluster():
    nodes = RayCluster(NODES, cores=1, store_bytes=300 << 20, memory_bytes=2 << 30)
    yield nodes
    nodes.stop()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def lasting_session(cluster, s3):
    session = SqlSession(MITER, ["--master", "ray"], s3.env | cluster.environment)
    yield session
    session.close()


@pytest.fixture
def session(lasting_session):
    yield lasting_session
    for key in ("autoBroadcastJoinThreshold", "shuffle.partitions"):
        lasting_session.lines(f"RESET spark.sql.{key}")


@pytest.fixture(scope="module")
def on_s3(s3, data):
    uploaded = set()

    def url(path):
        name = f"ray/{path.relative_to(data)}"
        if name not in uploaded:
            s3.upload(path, name)
        uploaded.add(name)
        return s3.url(name)

    return url


def check_query(session, query, on_s3, data, ordered):
    session.use({source.name: on_s3(source.path) for source in query.sources})
    expected = duckdb_peer(query, 2, data)()
    assert difference(session.rows(query.sql), expected, MITER_TOLERANCE, ordered) is None
    assert "on the cluster" in session.final_plan(query.sql)


@pytest.mark.skipif(tpch.texts_folder() is None or not tpch.GENERATOR.exists(), reason="needs pysail and tpchgen-cli")
@pytest.mark.parametrize("name", tpch.QUERY_NAMES)
def test_tpch(session, on_s3, data, name):
    check_query(session, tpch.load(name, data, 0.3, seed=0), on_s3, data, ordered=name != "q11")


@pytest.mark.parametrize("name", joins.QUERY_NAMES)
def test_join_suite(session, on_s3, data, name):
    check_query(session, joins.load(name, data, 0.2, seed=1), on_s3, data, ordered=False)


TABLES = {
    "facts": f"SELECT hash(i) % {DIM_ROWS} AS k, i % 97 AS v, i % 10 AS day FROM range({ROWS}) t(i)",
    "hot": f"SELECT if(i % 3 > 0, 7, hash(i) % {DIM_ROWS}) AS k, i AS v FROM range({ROWS}) t(i)",
    "dims": f"SELECT i * 7919 % {DIM_ROWS} AS k, i % 13 AS w, md5(i::TEXT) AS label FROM range({DIM_ROWS}) t(i)",
}


@pytest.fixture(scope="module")
def oracle(lasting_session, on_s3, data):
    database = duckdb.connect()
    for name, sql in TABLES.items():
        database.sql(f"CREATE TABLE {name} AS SELECT * REPLACE (k::BIGINT AS k) FROM ({sql})")
        database.sql(f"COPY {name} TO '{data}/{name}.parquet' (ROW_GROUP_SIZE 30000)")
    lasting_session.use({name: on_s3(data / f"{name}.parquet") for name in TABLES})
    return database


def plan_of_right_answer(session, oracle, sql, *settings):
    for setting in settings:
        session.lines(f"SET spark.sql.{setting}")
    assert difference(session.rows(sql), oracle.sql(sql).fetchall(), MITER_TOLERANCE, "ORDER BY" in sql) is None
    return session.final_plan(sql)


def joined(left="facts", kind="", right="dims"):
    return f"SELECT r.w, count(*), sum(l.v * l.k) FROM {left} l {kind} JOIN {right} r ON l.k = r.k GROUP BY r.w"


NO_BROADCAST = "autoBroadcastJoinThreshold=-1"
# The optimizer cannot tell how few rows the first keeps, nor how many the second.
FEW = "(SELECT k, max(w) AS w FROM dims GROUP BY k HAVING sum(k % 1000 + w) < 4)"
MANY = "(SELECT * FROM dims WHERE k - k = w - w AND length(label) + k - k = 32)"


@pytest.mark.parametrize("kind", ["", "LEFT", "RIGHT", "FULL"])
def test_partitions_are_coalesced(session, oracle, kind):
    plan = plan_of_right_answer(session, oracle, joined(kind=kind), NO_BROADCAST, "shuffle.partitions=100")
    assert "AQEShuffleRead coalesced" in plan
    assert re.search(r"\* Coalesced 100 partitions, .* into [34] tasks", plan)


def test_switches_to_broadcast(session, oracle):
    plan = plan_of_right_answer(session, oracle, joined(right=FEW), "autoBroadcastJoinThreshold=20k")
    assert "* Switched to a broadcast join" in plan
    assert f"side to {NODES} tasks" in plan
    assert "BroadcastHashJoin" in plan


def test_switches_to_partitions(session, oracle):
    long = "(SELECT k, repeat(label, 20) AS s FROM dims WHERE k < 9000)"
    sql = f"SELECT count(*), max(concat(v, s)) FROM facts JOIN {long} USING (k)"
    plan = plan_of_right_answer(session, oracle, sql, "autoBroadcastJoinThreshold=1m")
    assert "* Switched to a partitioned join" in plan


def test_plans_again_after_a_bad_estimate(session, oracle):
    sql = f"SELECT count(*), sum(f.v) FROM {MANY} a JOIN facts f ON f.k = a.k JOIN dims b ON b.k = f.v WHERE b.w < 5"
    assert "* Planned the remaining joins again" in plan_of_right_answer(session, oracle, sql)


@pytest.mark.parametrize("kind", ["", "LEFT"])
def test_skewed_partition_is_split_among_tasks(session, oracle, kind):
    sql = f"SELECT count(*), sum(l.v * r.w) FROM hot l {kind} JOIN dims r ON l.k = r.k"
    plan = plan_of_right_answer(session, oracle, sql, NO_BROADCAST)
    assert "(skew=true)" in plan
    assert re.search(rf"\* Split skewed partition \d+ among {NODES} tasks", plan)


def test_runtime_filter_crosses_stages(session, oracle):
    plan = plan_of_right_answer(session, oracle, joined(right=FEW), NO_BROADCAST)
    assert re.search(r"\* Sent a .* as a runtime filter", plan)
    assert int(re.search(r"facts.parquet.*\{rows=(\d+)", plan)[1]) < ROWS / 100


def test_runtime_filter_prunes_partitions(session, oracle, s3):
    for day in (1, 2):
        url = s3.url(f"days/day={day}")
        session.lines(f"INSERT OVERWRITE DIRECTORY '{url}' USING parquet SELECT k, v FROM facts WHERE day = {day}")
    session.use({"days": s3.url("days")})
    oracle.sql("CREATE VIEW days AS SELECT * FROM facts WHERE day IN (1, 2)")
    sql = "SELECT count(*), sum(v) FROM days JOIN dims ON day = dims.w WHERE label = md5('2')"
    assert "Read 1 of 2 partitions" in plan_of_right_answer(session, oracle, sql)


@pytest.mark.parametrize("kind", ["", "FULL"])
def test_prepared_layouts_need_no_exchange(session, oracle, s3, kind):
    for name in ("facts", "dims"):
        url = s3.url(f"prepared/{name}")
        session.lines(f"INSERT OVERWRITE DIRECTORY '{url}' USING parquet SELECT * FROM {name} CLUSTER BY k")
        session.use({f"sorted_{name}": url})
        oracle.sql(f"CREATE OR REPLACE VIEW sorted_{name} AS FROM {name}")
    plan = plan_of_right_answer(session, oracle, joined("sorted_facts", kind, "sorted_dims"))
    assert f"* Joined the files in {NODES} ranges of the key without an exchange" in plan
    assert "Exchange" not in plan


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT k, v, day FROM facts WHERE v < 15 ORDER BY v DESC, k, day",
        "SELECT k + v AS s, day FROM facts ORDER BY s DESC, day LIMIT 20 OFFSET 5",
        "SELECT n, count(*) FROM (SELECT count(*) OVER (PARTITION BY k) AS n FROM facts) GROUP BY n",
        "SELECT count(DISTINCT k), sum(v), avg(v), median(v) FROM facts",
        "SELECT count(*), sum(n) FROM (SELECT k, count(DISTINCT v) AS n FROM facts GROUP BY k)",
    ],
    ids=["sort", "top", "window", "no_keys", "distinct"],
)
def test_other_operators(session, oracle, sql):
    assert f"Ran a stage of {NODES} tasks" in plan_of_right_answer(session, oracle, sql)


@pytest.fixture
def miter(cluster, s3, tmp_path):
    """Starts the program with a job, or with SQL, on the cluster."""
    started = []

    def start(command, *arguments, master="ray"):
        environment = os.environ | s3.env | cluster.environment | {"TZ": "UTC"}
        pipe = subprocess.PIPE
        command = [MITER, command, "--master", master, *map(str, arguments)]
        started.append(
            subprocess.Popen(command, cwd=tmp_path, env=environment, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def output_of(process):
    out, err = process.communicate(timeout=600)
    assert process.returncode == 0, err
    return out


def test_error_keeps_its_class_and_place(miter):
    process = miter("sql", "-e", "SELECT sum(1 / (id - 700000)) FROM range(1000000)")
    err = process.communicate()[1]
    assert process.returncode == 1
    assert err.startswith("[DIVIDE_BY_ZERO]")
    assert "== SQL ==" in err


def test_secrets_reach_the_workers_and_no_plan_or_log(cluster, s3, on_s3, data, oracle):
    options = [f"--conf={key}={value}" for key, value in s3.settings.items()]
    session = SqlSession(MITER, ["--master", "ray", *options], s3.bare_env | cluster.environment)
    session.use({"facts": on_s3(data / "facts.parquet")})
    plan = plan_of_right_answer(session, oracle, "SELECT sum(v) FROM facts")
    session.close()
    files = [path for path in cluster.folder.glob("session_latest/logs/**/*") if path.is_file()]
    assert files
    for text in [plan, *(path.read_text(errors="replace") for path in files)]:
        assert s3.settings["spark.hadoop.fs.s3a.secret.key"] not in text


def test_remote_cluster(miter, cluster):
    sql = "SELECT count(*), sum(a.id) FROM range(2000000) a JOIN range(0, 2000000, 2) b ON a.id = b.id"
    with cluster.client_server() as address:
        out = output_of(miter("sql", "--format", "csv", "-e", sql, master=address))
    assert out.splitlines()[1] == f"1000000,{sum(range(0, 2000000, 2))}"


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def running_tasks(cluster):
    """Ray names a worker's process after its task."""
    count = 0
    for pid in (pid for node in cluster.nodes for pid in cluster.processes(node)):
        with contextlib.suppress(OSError):
            count += b"run_task" in Path(f"/proc/{pid}/cmdline").read_bytes()
    return count


def test_cancel_frees_the_workers(miter, cluster, tmp_path):
    script = """
        import threading
        def interrupt():
            sys.stdin.readline()
            spark.interruptAll()
        threading.Thread(target=interrupt).start()
        try:
            spark.sql("SELECT sum(hash(id)) FROM range(0, 3000000000000, 1, 3)").collect()
        except Exception as error:
            print("OPERATION_CANCELED" in str(error), flush=True)
        sys.stdin.readline()
    """
    process = start_job(miter, tmp_path, script)
    wait_until(lambda: running_tasks(cluster) == NODES)
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "True\n"
    wait_until(lambda: running_tasks(cluster) == 0)
    assert process.poll() is None
    output_of(process)


@pytest.mark.parametrize(
    "job",
    [*(JOBS / f"{name}.py" for name in ("dataframes", "udfs", "rdds")), EXAMPLES / "pair_rdds.py"],
    ids=lambda job: job.stem,
)
def test_job_prints_what_spark_prints(miter, job):
    assert output_of(miter("run", job)).splitlines() == (JOBS / f"{job.stem}.txt").read_text().splitlines()


def start_job(miter, folder, script, *arguments):
    start = "import os, sys\nfrom pyspark.sql import SparkSession, functions as F\n"
    start += "spark = SparkSession.builder.master('local').getOrCreate()\n"
    (folder / "job.py").write_text(start + textwrap.dedent(script))
    return miter("run", folder / "job.py", *arguments)


def test_python_runs_on_the_nodes(miter, cluster, tmp_path):
    """A node is known by the number of its session of processes."""
    script = """
        context = spark.sparkContext
        step, seen = context.broadcast(2), context.accumulator(0)
        def pair(i):
            seen.add(1)
            return i % 30, i * step.value
        totals = context.parallelize(range(3000), 6).map(pair).reduceByKey(lambda a, b: a + b, 6)
        print(totals.values().sum(), seen.value)
        print(*totals.map(lambda _: os.getsid(0)).distinct().collect())
        nodes = spark.range(0, 30, 1, 3).select(F.udf(lambda _: os.getsid(0), "int")("id"))
        print(*{row[0] for row in nodes.collect()})
    """
    totals, *places = output_of(start_job(miter, tmp_path, script)).splitlines()
    assert totals == f"{2 * sum(range(3000))} 3000"
    assert len(places) == 2
    for line in places:
        assert len(line.split()) > 1
        assert set(map(int, line.split())) <= {node.pid for node in cluster.nodes}


# A function that passes its first column through; with only one it would see just the distinct values.
# It leaves a mark per batch, and from its tenth on may wait at a gate.
MARKING = """
    import pathlib, time
    folder = pathlib.Path.cwd()
    def marking(name, waits):
        calls = []
        def mark(values, keys):
            calls.append(len(values))
            with open(folder / name, "a") as file:
                print(len(values), file=file)
            (folder / f"ran-{name}-{os.getsid(0)}").touch()
            if waits and len(calls) >= 10:
                (folder / f"waiting-{os.getsid(0)}").touch()
                while not (folder / "open").exists():
                    time.sleep(0.05)
            return values
        return F.pandas_udf(mark, "long")
"""


def kill_a_worker_node_at_the_gate(cluster, folder, process, finished):
    """One that has also run the function named `finished`."""
    wait_until(lambda: len(list(folder.glob("waiting-*"))) == NODES or process.poll() is not None)
    assert process.poll() is None, process.communicate()[1]
    cluster.kill(next(node for node in cluster.nodes[1:] if (folder / f"ran-{finished}-{node.pid}").exists()))
    (folder / "open").touch()
    try:
        return output_of(process)
    finally:
        cluster.add_node()


def rows_marked(path):
    return sum(map(int, path.read_text().split()))


@pytest.mark.parametrize("dims", ["dims", "(SELECT * FROM dims WHERE rand() < 2)"], ids=["plain", "varying"])
def test_node_dies_during_a_join(miter, cluster, oracle, on_s3, data, tmp_path, dims):
    """It takes with it a task that is running, and its part of the finished side."""
    script = f"""
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", -1)
    spark.conf.set("spark.sql.shuffle.partitions", 6)  # Ray keeps small parts with the driver.
    spark.conf.set("miter.runtimeFilters.enabled", False)  # Making one would copy the parts to another node.
    spark.read.parquet(sys.argv[1]).withColumn("w", marking("dims", False)("w", "k")).createTempView("dims")
    spark.read.parquet(sys.argv[2]).withColumn("v", marking("facts", True)("v", "k")).createTempView("facts")
    print(*spark.sql("SELECT count(*), sum(length(concat(label, v * w))) FROM facts JOIN {dims} USING (k)").first())
    """
    process = start_job(miter, tmp_path, MARKING + script, on_s3(data / "dims.parquet"), on_s3(data / "facts.parquet"))
    found = kill_a_worker_node_at_the_gate(cluster, tmp_path, process, "dims")
    expected = oracle.sql(
        "SELECT count(*), sum(length(concat(label, v * w))) FROM facts JOIN dims USING (k)"
    ).fetchall()[0]
    assert tuple(map(int, found.split())) == expected
    assert rows_marked(tmp_path / "facts") > ROWS
    # Ray makes only the lost part again, unless it might come out otherwise: then the statement starts over.
    whole_runs, rest = divmod(rows_marked(tmp_path / "dims"), DIM_ROWS)
    assert (whole_runs, rest > 0) == (1 if dims == "dims" else 2, True)


@pytest.mark.parametrize("place", ["s3", "disk"])
def test_node_dies_during_a_write(miter, cluster, oracle, on_s3, data, s3, tmp_path, place):
    """Its task has staged several files by then."""
    script = """
    rows = spark.read.parquet(sys.argv[1]).withColumn("v", marking("hot", True)("v", "k"))
    rows.write.option("maxRecordsPerFile", 10000).parquet(sys.argv[2])
    """
    target = s3.url("written") if place == "s3" else "written"
    process = start_job(miter, tmp_path, MARKING + script, on_s3(data / "hot.parquet"), target)
    kill_a_worker_node_at_the_gate(cluster, tmp_path, process, "hot")
    written = s3.download("written", tmp_path / "written") if place == "s3" else tmp_path / "written"
    assert rows_marked(tmp_path / "hot") > ROWS
    assert {path.name for path in written.iterdir() if not path.name.startswith("part-")} <= {
        "_SUCCESS",
        "_miter_version",
    }
    found = oracle.sql(f"SELECT k, v FROM '{written}/part-*.parquet' ORDER BY v").fetchall()
    assert found == oracle.sql("FROM hot ORDER BY v").fetchall()


def test_without_a_cluster_a_private_one_is_started():
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        environment = {"PYSPARK_PYTHON": sys.executable, "HOME": home, "RAY_TMPDIR": home, "RAY_ADDRESS": ""}
        session = SqlSession(MITER, ["--master", "ray"], environment)
        assert session.rows("SELECT sum(id) FROM range(1000000)") == [[str(sum(range(1000000)))]]
        session.close()


def test_a_missing_ray_is_named(tmp_path):
    (tmp_path / "ray.py").write_text("raise ImportError")
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "PYTHONPATH": str(tmp_path)}
    command = [MITER, "sql", "--master", "ray", "-e", "SELECT 1"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stderr == f'[CLUSTER.UNAVAILABLE] {sys.executable} lacks Ray: pip install "miter[ray]".\n'
