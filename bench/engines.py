"""Runs one query on one engine: miter as a whole process, a peer warm in a process of its own."""

import contextlib
import csv
import io
import multiprocessing
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn, Protocol

from bench.answers import Row
from bench.peers import Run, SetUp
from bench.workload import Query, Source

NULL = "<null>"
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
# A peer is stopped before it can take the machine down with it.
PEER_MEMORY_BYTES = os.sysconf("SC_PHYS_PAGES") * PAGE_BYTES * 2 // 3
WATCH_SECONDS = 0.2
START_SECONDS = 0.5


class EngineError(Exception):
    """The engine gave no answer."""


class OutrunError(EngineError):
    """The engine was stopped for being far slower than another."""


@dataclass(frozen=True)
class Limits:
    threads: int
    timeout_seconds: float


class Engine(Protocol):
    def run(self, query: Query, target: Path, patience: float = inf) -> tuple[float, Sequence[Row]]:
        """The seconds taken, and the rows. A query that writes does so in the empty folder `target`.

        A peer is stopped after `patience` seconds.
        """

    def stop(self) -> None: ...


def literal(path: Path) -> str:
    return "'" + str(path).replace("\\", "\\\\").replace("'", "\\'") + "'"


def view(source: Source) -> str:
    using = "csv OPTIONS (header true, inferSchema true, " if source.format == "csv" else f"{source.format} OPTIONS ("
    return f"CREATE TEMP VIEW {source.name} USING {using}path {literal(source.path)});\n"


def miter_sql(query: Query, target: Path) -> str:
    statement = query.sql
    if query.output and query.output.partition_by:
        statement = (
            f"SET spark.sql.warehouse.dir = {target / '.warehouse'};\n"
            f"CREATE TABLE written USING parquet PARTITIONED BY ({query.output.partition_by})"
            f" LOCATION {literal(target)} AS {statement}"
        )
    elif query.output:
        statement = f"INSERT OVERWRITE DIRECTORY {literal(target)} USING parquet {statement}"
    return "".join(view(source) for source in query.sources) + statement + ";"


class Miter:
    def __init__(self, binary: Path, limits: Limits, settings: Sequence[str] = ()) -> None:
        self.binary = binary
        self.limits = limits
        self.settings = settings

    def run(self, query: Query, target: Path, patience: float = inf) -> tuple[float, Sequence[Row]]:
        command = [str(self.binary), "sql", "--format", "csv", "--null", NULL, "--threads", str(self.limits.threads)]
        if query.memory_mb:
            command += ["--memory", f"{query.memory_mb}MB"]
        command += [*(f"--conf={setting}" for setting in self.settings), "-e", miter_sql(query, target)]
        start = time.perf_counter()
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=self.limits.timeout_seconds)
        except subprocess.TimeoutExpired as error:
            raise EngineError("timed out") from error
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            raise EngineError(done.stderr.strip() or f"exit status {done.returncode}")
        rows = list(csv.reader(io.StringIO(done.stdout)))[1:]
        return seconds, [[None if value == NULL else value for value in row] for row in rows]

    def stop(self) -> None:
        pass


def serve(peer: SetUp, threads: int, connection: Connection) -> None:
    """Answers each query with None once it is set up, and then with its result or an error."""
    # Its own process group, so that stopping it also stops a JVM that it started.
    os.setpgrp()
    prepared: dict[Query, Run] = {}
    with contextlib.suppress(EOFError):
        while True:
            query, target = connection.recv()
            try:
                if query not in prepared:
                    prepared = {query: peer(query, threads, target)}
                connection.send(None)
                start = time.perf_counter()
                rows = prepared[query]()
                connection.send((time.perf_counter() - start, rows))
            except Exception as error:
                connection.send(f"{type(error).__name__}: {error}")


class Peer:
    def __init__(self, set_up: SetUp, limits: Limits) -> None:
        self.set_up = set_up
        self.limits = limits
        self.process: multiprocessing.process.BaseProcess | None = None

    def start(self) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        arguments = (self.set_up, self.limits.threads, theirs)
        self.process = multiprocessing.get_context("spawn").Process(target=serve, args=arguments)
        self.process.start()
        theirs.close()

    def resident_bytes(self) -> int:
        assert self.process
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * PAGE_BYTES

    def wait(self, patience: float) -> Any:
        start = time.monotonic()
        while not self.connection.poll(WATCH_SECONDS):
            if time.monotonic() - start > patience:
                self.stop()
                raise OutrunError("stopped")
            if time.monotonic() - start > self.limits.timeout_seconds:
                self.fail("timed out")
            if self.resident_bytes() > PEER_MEMORY_BYTES:
                self.fail("ran out of memory")
        try:
            answer = self.connection.recv()
        except EOFError:
            self.fail("crashed")
        if isinstance(answer, str):
            raise EngineError(answer)
        return answer

    def fail(self, problem: str) -> NoReturn:
        self.stop()
        raise EngineError(problem)

    def run(self, query: Query, target: Path, patience: float = inf) -> tuple[float, Sequence[Row]]:
        # A new process is slow at first, so it gets longer.
        allowance = 0 if self.process else START_SECONDS
        if not self.process:
            self.start()
        self.connection.send((query, target))
        self.wait(inf)
        answer: tuple[float, Sequence[Row]] = self.wait(patience + allowance)
        return answer

    def stop(self) -> None:
        if self.process and self.process.pid:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.join()
        self.process = None
