"""The other engines. Each is set up once per query and returns the function that is timed."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from bench.answers import Row
from bench.workload import Query, Source

Run = Callable[[], Sequence[Row]]
SetUp = Callable[[Query, int, Path], Run]
SPARK_HEAP = "8g"


class UnsupportedError(Exception):
    """The engine has no way to run the query as it is asked."""


def quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def duckdb_scan(source: Source) -> str:
    if source.path.is_dir():
        return f"read_parquet({quoted(source.path / '**' / '*.parquet')}, hive_partitioning = true)"
    return f"read_{source.format}({quoted(source.path)})"


def duckdb_peer(query: Query, threads: int, target: Path) -> Run:
    import duckdb

    connection = duckdb.connect(config={"threads": threads, "temp_directory": str(target) + ".spill"})
    connection.execute("SET enable_progress_bar = false")
    connection.execute("SET default_null_order = 'NULLS_FIRST_ON_ASC_LAST_ON_DESC'")  # As in Spark.
    if query.memory_mb:
        connection.execute(f"SET memory_limit = '{query.memory_mb}MiB'")
    for source in query.sources:
        connection.execute(f"CREATE VIEW {source.name} AS FROM {duckdb_scan(source)}")
    if not query.output:
        return lambda: connection.execute(query.duckdb_sql or query.sql).fetchall()
    by = query.output.partition_by
    place = f"{quoted(target)} (FORMAT parquet, PARTITION_BY ({by}))" if by else quoted(target / "all.parquet")
    return lambda: connection.execute(f"COPY ({query.sql}) TO {place}").fetchall()


def polars_peer(query: Query, threads: int, target: Path, engine: Literal["in-memory", "streaming"]) -> Run:
    if query.memory_mb:
        raise UnsupportedError("it has no memory limit")
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars as pl

    def scan(source: Source) -> pl.LazyFrame:
        if source.format == "csv":
            return pl.scan_csv(source.path, try_parse_dates=True)
        return pl.scan_ndjson(source.path) if source.format == "json" else pl.scan_parquet(source.path)

    def run() -> Sequence[Row]:
        frame = pl.SQLContext({source.name: scan(source) for source in query.sources}).execute(query.sql, eager=False)
        if not query.output:
            return frame.collect(engine=engine).rows()
        by = query.output.partition_by
        place = pl.PartitionBy(target, key=by, include_key=False) if by else target / "all.parquet"
        frame.sink_parquet(place, compression="snappy", engine=engine, mkdir=True)
        return []

    return run


def datafusion_peer(query: Query, threads: int, target: Path) -> Run:
    import datafusion

    runtime = datafusion.RuntimeEnvBuilder().with_disk_manager_os()
    if query.memory_mb:
        runtime = runtime.with_fair_spill_pool(query.memory_mb << 20)
    config = datafusion.SessionConfig({"datafusion.sql_parser.default_null_ordering": "nulls_min"})  # As in Spark.
    context = datafusion.SessionContext(config.with_target_partitions(threads), runtime)
    for source in query.sources:
        stored = "CSV OPTIONS ('format.has_header' 'true')" if source.format == "csv" else source.format.upper()
        location = quoted(source.path).removesuffix("'") + ("/'" if source.path.is_dir() else "'")
        context.sql(f"CREATE EXTERNAL TABLE {source.name} STORED AS {stored} LOCATION {location}").collect()
    sql = query.sql
    if query.output:
        by = f"PARTITIONED BY ({query.output.partition_by})" if query.output.partition_by else ""
        sql = f"COPY ({sql}) TO {quoted(target)} STORED AS PARQUET {by} OPTIONS ('format.compression' 'snappy')"
    return lambda: [tuple(row.values()) for row in context.sql(sql).to_pylist()]


def spark_run(session: Any, query: Query, target: Path) -> Run:
    def register() -> None:
        for source in query.sources:
            options = {"header": True, "inferSchema": True} if source.format == "csv" else {}
            frame = session.read.load(str(source.path), source.format, **options)
            frame.createOrReplaceTempView(source.name)

    def run() -> Sequence[Row]:
        # A view fixes the list of files and the inferred types, which the other engines find anew each time.
        if any(source.format != "parquet" or source.path.is_dir() for source in query.sources):
            register()
        frame = session.sql(query.sql)
        if not query.output:
            return [tuple(row) for row in frame.collect()]
        frame.write.parquet(str(target), "append", query.output.partition_by, "snappy")
        return []

    if query.memory_mb:
        raise UnsupportedError("it cannot run in so little memory")
    register()
    return run


def spark_peer(query: Query, threads: int, target: Path) -> Run:
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master(f"local[{threads}]")
    settings: dict[str, Any] = {
        "spark.driver.memory": SPARK_HEAP,
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": 4 * threads,
        "spark.sql.warehouse.dir": tempfile.gettempdir(),
    }
    return spark_run(builder.config(map=settings).getOrCreate(), query, target)


sail_servers: list[Any] = []


def sail_peer(query: Query, threads: int, target: Path) -> Run:
    os.environ.update(SAIL_EXECUTION__DEFAULT_PARALLELISM=str(threads), RUST_LOG="error")
    from pysail.spark import SparkConnectServer
    from pyspark.sql import SparkSession

    if not sail_servers:
        sail_servers.append(SparkConnectServer("127.0.0.1", 0))
        sail_servers[0].start(background=True)
    _, port = sail_servers[0].listening_address
    return spark_run(SparkSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate(), query, target)


miter_addresses: list[str] = []


def miter_through_pyspark(binary: Path, query: Query, threads: int, target: Path) -> Run:
    from pyspark.sql import SparkSession

    if not miter_addresses:
        command = [str(binary), "serve", "--port", "0", "--threads", str(threads)]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        assert server.stdout
        miter_addresses.append(server.stdout.readline().strip())
    return spark_run(SparkSession.builder.remote(miter_addresses[0]).getOrCreate(), query, target)


PEERS: dict[str, SetUp] = {
    "duckdb": duckdb_peer,
    "polars-streaming": partial(polars_peer, engine="streaming"),
    "polars": partial(polars_peer, engine="in-memory"),
    "datafusion": datafusion_peer,
    "sail": sail_peer,
    "spark": spark_peer,
}
