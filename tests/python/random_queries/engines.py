"""Runs queries on miter, DuckDB and Spark, and brings their rows to one form."""

import datetime
import faulthandler
import json
import multiprocessing
import os
import signal
import subprocess
from collections import Counter
from decimal import Decimal

import duckdb
import pyarrow as pa

END = '{"end_of_rows":1}\n'
MOST_ROWS = 25_000
MITER_SECONDS = 600
DUCKDB_SECONDS = 1.5  # Of processor time. A query that takes longer has an enormous join, and is left out.


def as_float(value):
    """Which of -0.0 and 0.0 stands for a group is left open, and they are equal here."""
    number = float(value)
    return "NaN" if number != number else number


def as_time(value):
    return datetime.datetime.fromisoformat(str(value)).replace(tzinfo=None)


def as_struct(value):
    return value["p"], value["q"]


READERS = {
    "double": as_float,
    "date": str,
    "timestamp": as_time,
    "binary": lambda value: value if isinstance(value, str) else value.decode(errors="replace"),
    "array": tuple,
    "words": tuple,
    "struct": as_struct,
    "map": lambda value: tuple(value.items()),
}


def comparable(query, rows):
    readers = [READERS.get(kind) for kind in query.kinds]
    rows = [
        tuple(read(cell) if read and cell is not None else cell for read, cell in zip(readers, row, strict=True))
        for row in rows
    ]
    return rows if query.ordered else Counter(rows)


class Miter:
    def __init__(self, path, views):
        self.path, self.views = path, views

    def texts(self, queries, options):
        """Each query's lines of JSON, or its error. One process runs them all; after an error another takes over."""
        results = []
        while len(results) < len(queries):
            script = "".join(f"{query.spark};\nSELECT 1 AS end_of_rows;\n" for query in queries[len(results) :])
            done = subprocess.run(
                ["timeout", str(MITER_SECONDS), self.path, "sql", "--format", "json", *options],
                input=self.views + script,
                env=os.environ | {"TZ": "UTC"},
                capture_output=True,
                encoding="utf-8",
                errors="surrogateescape",
            )
            results += [text.split("\n")[:-1] for text in done.stdout.split(END)[:-1]]
            if done.returncode:
                error = f"exit status {done.returncode}: {done.stderr[:2000]}"
                results[min(len(results), len(queries) - 1) :] = [error]
        return results

    @staticmethod
    def rows(query, text):
        if isinstance(text, str):
            return text
        return comparable(query, (row.values() for row in json.loads(f"[{','.join(text)}]", parse_float=Decimal)))


def serve_duckdb(tables, pipe):
    faulthandler.disable()
    connection = duckdb.connect(config={"threads": 1, "memory_limit": "2GB", "temp_directory": ""})
    connection.execute("SET order_by_non_integer_literal = true")
    # Its semi join on two inequalities can turn a NULL into a number, so small tables get nested loops.
    connection.execute("SET nested_loop_join_threshold = 100")
    for name, table in tables.items():
        # Spark's session is in UTC, where its two kinds of timestamp are alike.
        local = table.set_column(table.schema.get_field_index("ts"), "ts", table["ts"].cast(pa.timestamp("us")))
        connection.from_arrow(local).create(name)
    optimizes = True
    while True:
        sql, optimize = pipe.recv()
        signal.setitimer(signal.ITIMER_PROF, DUCKDB_SECONDS)
        if optimize != optimizes:
            connection.execute(f"PRAGMA {'enable' if optimize else 'disable'}_optimizer")
            optimizes = optimize
        try:
            pipe.send(connection.execute(sql).fetchmany(MOST_ROWS))
        except (duckdb.InternalException, duckdb.FatalException):
            return
        except duckdb.Error:
            pipe.send(None)


class DuckDB:
    """In a process of its own, as some queries crash it."""

    def __init__(self, tables):
        self.tables, self.process = tables, None

    def start(self):
        self.pipe, theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context("spawn")
        self.process = context.Process(target=serve_duckdb, args=[self.tables, theirs], daemon=True)
        self.process.start()
        theirs.close()

    def close(self):
        if self.process:
            self.process.kill()
            self.process.join()
            self.process = None

    def rows(self, query, optimize):
        """None if DuckDB has no answer, or one that is too long."""
        if not self.process:
            self.start()
        self.pipe.send((query.duckdb, optimize))
        try:
            rows = self.pipe.recv()
        except EOFError:
            self.close()
            return None
        if rows is None or len(rows) == MOST_ROWS:
            return None
        return comparable(query, rows)


def spark_rows(views, query):
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    settings = {
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.parquet.enableVectorizedReader": "false",
        "spark.sql.parquet.filterPushdown": "false",  # It loses NaN.
        "spark.ui.enabled": "false",
    }
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    try:
        for view in views.splitlines():
            if f" {view.split()[3]} " in query.spark:
                spark.sql(view.replace("CREATE", "CREATE OR REPLACE"))
        return comparable(query, spark.sql(query.spark).collect())
    except PySparkException as error:
        return str(error)[:300]
