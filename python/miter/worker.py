"""A process that runs users' functions for the server. The protocol is described in src/exec/python/worker.h."""

import gc
import json
import os
import pickle
import socket
import struct
import sys
import traceback
from collections import OrderedDict
from collections.abc import Iterator

import pyarrow as pa
from pyspark import TaskContext

from miter import job_folder, shared
from miter.functions import Runner, Task, make_runner

SOCKET = 3
HEADER = struct.Struct("<cQ")
KEPT_FUNCTIONS = 64
TRACEBACK_BYTES = 1900  # An error's message has room for no more.


class Server:
    def __init__(self) -> None:
        connection = socket.socket(fileno=SOCKET)
        connection.set_inheritable(False)
        self._file = connection.makefile("rwb")

    def receive(self) -> tuple[bytes, bytes]:
        header = self._file.read(HEADER.size)
        if len(header) < HEADER.size:
            sys.exit()
        tag, length = HEADER.unpack(header)
        return tag, self._file.read(length)

    def send(self, tag: bytes, payload: bytes = b"") -> None:
        self._file.write(HEADER.pack(tag, len(payload)))
        self._file.write(payload)
        if tag != b"B":
            self._file.flush()

    def batches(self) -> Iterator[pa.RecordBatch]:
        while True:
            self.send(b"N")
            tag, payload = self.receive()
            if tag != b"B":
                return
            yield pa.ipc.open_stream(payload).read_next_batch()

    def send_rows(self, rows: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, rows.schema) as writer:
            writer.write_table(rows)
        self.send(b"B", sink.getvalue())


def load(server: Server, task: Task) -> Runner:
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    if task.version != version:
        raise RuntimeError(
            f"[PYTHON_VERSION_MISMATCH] The worker has Python {version} and the client {task.version}. "
            "Set PYSPARK_PYTHON for the server."
        )
    server.send(b"F")
    command, schema = server.receive()[1], pa.ipc.open_stream(server.receive()[1]).schema
    shared.use_added_files()
    return make_runner(task, pickle.loads(command)[0], schema)


def describe_failure() -> bytes:
    text = traceback.format_exc().encode(errors="replace")
    if len(text) > TRACEBACK_BYTES:
        text = text[:200] + b"\n...\n" + text[200 - TRACEBACK_BYTES :]
    return b"An exception was thrown from the Python worker.\n" + text


def main() -> None:
    # Grouping makes millions of small containers that all stay alive, which the collector would scan again and again.
    gc.freeze()
    gc.set_threshold(100_000, 50, 100)
    if job_folder.VARIABLE in os.environ:
        os.environ["SPARK_LOCAL_DIRS"] = str(job_folder.folder())  # Where PySpark's own grouping and sorting spill.
    server = Server()
    runners: OrderedDict[int, Runner] = OrderedDict()
    while True:
        task = Task(**json.loads(server.receive()[1]))
        TaskContext._getOrCreate()._partitionId = task.index
        try:
            runner = runners.pop(task.id, None) or load(server, task)
            for rows in runner(server.batches()):
                server.send_rows(rows)
            shared.publish_updates(succeeded=True)
            runners[task.id] = runner
            ending = b"E", b""
        except Exception:
            ending = b"X", describe_failure()
            shared.publish_updates(succeeded=False)
        if len(runners) > KEPT_FUNCTIONS:
            runners.popitem(last=False)
        sys.stdout.flush()
        server.send(*ending)


if __name__ == "__main__":
    main()
