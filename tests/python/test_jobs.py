"""PySpark scripts under `miter run`. The .txt files in jobs/ hold what real Spark 4.1.2 prints for them."""

import importlib.util
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("grpc"), reason="needs pyspark[connect]")
JOBS = Path(__file__).parent / "jobs"
EXAMPLES = Path(__file__).parents[2] / "examples"
START = (
    "from pyspark.sql import SparkSession, functions as F\nspark = SparkSession.builder.master('yarn').getOrCreate()\n"
)


@pytest.fixture
def run(miter, tmp_path):
    (tmp_path / "temp").mkdir()
    environment = os.environ | {"TZ": "UTC", "PYSPARK_PYTHON": sys.executable, "TMPDIR": str(tmp_path / "temp")}

    def run(*arguments, script=None):
        if script:
            (tmp_path / "job.py").write_text(START + textwrap.dedent(script))
        done = miter.run("run", *arguments, cwd=tmp_path, env=environment)
        assert not list((tmp_path / "temp").iterdir())
        return done

    return run


@pytest.mark.sanitized
@pytest.mark.parametrize("name", ["dataframes", "metadata", "references", "udfs", "rdds"])
def test_prints_what_spark_prints(run, name):
    done = run(JOBS / f"{name}.py")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == (JOBS / f"{name}.txt").read_text().splitlines()


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_example(run, name):
    done = run(EXAMPLES / f"{name}.py")
    assert done.returncode == 0, done.stderr
    output, _, plans = done.stdout.partition("== Parsed Logical Plan ==")
    assert output == (JOBS / f"{name}.txt").read_text()
    assert ("SortMergeJoin" in plans) == (name == "sort_merge_join")


def test_arguments_options_and_status(run, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "helper.py").write_text("def double(x): return 2 * x")
    script = """
        import sys, helper
        print(sys.argv[1:], spark.conf.get("my.key"), spark.sparkContext.appName, spark.conf.get("miter.threads"))
        print(spark.range(3, 4).select(F.udf(helper.double, "long")("id")).first()[0])
        spark.stop()
        print(SparkSession.builder.getOrCreate().range(5).count())
        sys.exit(7)
    """
    options = ["--conf", "my.key=a=b", "--name", "N", "--master", "local[3]", "--driver-memory", "1g"]
    done = run(*options, "--py-files", "lib/helper.py", "job.py", "--name", "x", script=script)
    assert (done.returncode, done.stdout) == (7, "['--name', 'x'] a=b N 3\n6\n5\n"), done.stderr


def test_what_is_missing_is_refused_by_name(run):
    script = """
        for attempt in [
            lambda: spark._jvm.org.apache.log4j.LogManager,
            lambda: spark.sparkContext.sequenceFile,
            lambda: spark.sparkContext.range(3).saveAsSequenceFile("x"),
            lambda: spark.readStream.format("rate").load().schema,
            lambda: spark.range(1).repartitionById(2, "id").schema,
            lambda: SparkSession.builder.config("spark.sql.legacy.timeParserPolicy", "LEGACY").getOrCreate(),
        ]:
            try:
                attempt()
            except Exception as error:
                print(error)
    """
    lines = run("job.py", script=script).stdout.splitlines()
    names = ["LogManager", "sequenceFile", "saveAsSequenceFile", "streaming", "partition_id", "timeParserPolicy"]
    assert [name for name, line in zip(names, lines, strict=True) if name in line] == names
    assert "JVM Connect client" in run("--class", "Main", "app.jar").stderr


def test_analysis_errors_come_at_the_transformation(run):
    done = run("job.py", script="frame = spark.range(3)\nframe.filter('missing > 1')\nprint('went on')")
    assert (done.returncode, done.stdout) == (1, "")
    assert "line 4" in done.stderr and "UNRESOLVED_COLUMN" in done.stderr


def test_a_thousand_new_columns(run):
    script = """
        frame = spark.range(3).toDF("c0")
        for step in range(1000):
            frame = frame.withColumn(f"c{step + 1}", F.col(f"c{step}") + 1)
        print(list(frame.where(F.col("c0").isin(list(range(2, 100002)))).first()) == list(range(2, 1003)))
    """
    done = run("job.py", script=script)
    assert done.stdout == "True\n", done.stderr


def test_long_chains_and_the_final_plan(run):
    script = """
        frame = spark.range(3)
        for step in range(600):
            frame = frame.withColumn("id", F.col("id") + 1)
        frame.explain()
        print(frame.collect())
        frame.explain()
    """
    done = run("job.py", script=script)
    before, rows, after = done.stdout.partition("[Row(id=600), Row(id=601), Row(id=602)]")
    assert rows and "isFinalPlan=false" in before and "== Final Plan ==" in after, done.stderr


def test_a_step_deep_in_a_chain_is_analyzed_as_the_whole_plan_is(run):
    script = """
        left = spark.range(3).selectExpr("id", "'x' AS v", "IF(id > 0, 1.5, NULL) AS d", "now() AS t").alias("l")
        right = spark.range(3).selectExpr("id AS k", "id / 2 AS v").alias("r")
        nested = left.withColumn("l", F.struct(F.lit(1).alias("v")))
        for frame in (left, left.join(right, left.id == right.k, "left"), nested):
            for step in range(40):
                frame = frame.filter("id >= 0")
            for made in [
                frame.select("*", F.col("d") * 2, frame.id + 1, F.expr("rank() OVER (ORDER BY id)")),
                frame.select("l.v"),
                frame.select(left.v),
                frame.select("l.*"),
                frame.select(F.max("id")),
                frame.withColumn("ID", F.lit("a")),
                frame.withColumnRenamed("d", "e"),
                frame.select("d").filter("id > 1"),
            ]:
                assert made.schema == made.alias("whole").schema, made.schema
        frame.select("missing")
    """
    done = run("job.py", script=script)
    assert "UNRESOLVED_COLUMN" in done.stderr and "`missing`" in done.stderr, done.stderr


def test_rdds_larger_than_memory(run):
    script = """
        sc = spark.sparkContext
        left = sc.range(200000, numSlices=2).map(lambda n: (n % 50000, str(n) * 40))
        joined = left.join(sc.range(0, 50000, 2).map(lambda n: (n, n)), 2)
        print(joined.map(lambda pair: len(pair[1][0])).sum())
    """
    done = run("--memory", "16m", "--conf", "spark.python.worker.memory=1m", "job.py", script=script)
    assert done.stdout == f"{sum(40 * len(str(n)) for n in range(0, 200000, 2))}\n", done.stderr


def test_no_process_outlives_a_killed_job(miter, tmp_path):
    script = """
        import os, time
        def report(_):
            print(os.getpid(), os.getppid(), flush=True)
            time.sleep(600)
        spark.sparkContext.parallelize([1], 1).foreach(report)
    """
    (tmp_path / "job.py").write_text(START + textwrap.dedent(script))
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable}
    with subprocess.Popen([miter.path, "run", tmp_path / "job.py"], stderr=subprocess.PIPE, env=environment) as job:
        assert job.stderr.readline().startswith(b"Profile page: ")
        assert len(job.stderr.readline().split()) == 2
        job.kill()
        job.communicate(timeout=60)  # The pipe closes only when the server and its worker have gone too.


def test_notebook_session(miter):
    script = """
        import miter
        spark = miter.session({"spark.sql.ansi.enabled": False})
        pairs = spark.sparkContext.parallelize([(str(n), n) for n in range(20)]).partitionBy(7)
        print(spark.sql("SELECT 1 / 0").first()[0], [pairs.lookup(key) for key in "123"], miter.session() is spark)
    """
    environment = os.environ | {"MITER": str(miter.path), "PYTHONPATH": str(EXAMPLES.parent / "python")}
    environment.pop("PYTHONHASHSEED", None)
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], env=environment, text=True)
    assert output == "None [[1], [2], [3]] True\n"
