"""Runs docstrings on one engine, and keeps the outcomes in a file."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from conformance import docstrings, engines
from conformance.docstrings import Docstring, Outcome


def load(path: Path) -> dict[str, Outcome]:
    """A later line replaces an earlier one of the same name."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {name: Outcome(reason, detail) for name, reason, detail in map(json.loads, lines)}


def connect(url: str) -> Any:
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.remote(url).getOrCreate()
    spark.client.set_retry_policies([])
    spark.client.disable_reattachable_execute()  # With it, PySpark can deadlock when it collects an old session.
    return spark


def drop_tables(spark: Any) -> None:
    with contextlib.suppress(Exception):
        for table in spark.catalog.listTables():
            if not table.isTemporary:
                spark.sql(f"DROP TABLE {table.name}").collect()


def outcomes(engine: str, miter: Path, log: Path, todo: list[Docstring]) -> Iterator[tuple[str, Outcome]]:
    """Takes docstrings from `todo` until the server dies or hangs. A failure leaves nothing behind for the next."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        engines.server(engine, miter, log) as (url, process),
    ):
        spark, usable = connect(url), True
        while todo and usable:
            docstring = todo.pop(0)
            outcome = docstrings.run(docstring.test, spark)
            yield docstring.name, outcome
            usable = outcome.reason != "time limit" and process.poll() is None
            if outcome.reason and usable:
                drop_tables(spark)
                spark.stop()
                spark = connect(url)
        engines.stop(process)
        with contextlib.suppress(Exception):
            spark.stop()


def run(engine: str, miter: Path, path: Path, todo: list[Docstring]) -> None:
    with path.open("a") as results:
        while todo:
            for name, outcome in outcomes(engine, miter, path.with_suffix(".log"), todo):
                print(json.dumps([name, *outcome]), file=results, flush=True)
