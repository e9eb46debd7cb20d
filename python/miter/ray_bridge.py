"""The driver's way to Ray. The protocol is described in src/adaptive/cluster/runner_ray.c.

It decides nothing: it turns a stage into Ray tasks, and keeps the references to their outputs until told to drop them.
"""

from __future__ import annotations

import contextlib
import json
import logging
import os
import select
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from miter import job_folder

SOCKET = 3
NUMBER = struct.Struct("<Q")
MOST_TASK_THREADS = 16  # A larger node runs several tasks.
MEMORY_SHARE = 0.8
CAPACITY_SECONDS = 1.0
CANCEL_CHECK_SECONDS = 0.05
MOST_RETRIES = 4
SHARED_BLOB_BYTES = 100 << 10  # Ray would store a larger argument again for each task.
FORWARDED = ("AWS_", "HADOOP_USER_NAME", "PYTHONHASHSEED")
# Names of files on the driver's machine, which each node has its own of.
NOT_FORWARDED = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CA_BUNDLE")

Frames = Sequence[bytes | memoryview]


class ClusterError(Exception):
    """An error's class and message, for the engine to raise."""


def keep_private() -> None:
    """For a Ray that is started on this machine: loopback only, and none of the dashboard's process, which asks cloud
    metadata services who they are even when usage reporting is off."""
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    from ray._private import node, ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False
    node.Node.start_api_server = lambda *arguments, **options: None


def find_library() -> str:
    program = Path(os.environ.get("MITER", "miter")).resolve()
    places = [
        Path(__file__).parent,
        program.parent,
        *program.parents[1].glob("lib*"),
        *program.parents[1].glob("lib/*"),
    ]
    return next((str(path) for place in places if (path := place / "libmiter.so").exists()), "")


def run_task(package_folder: str, setup: dict[str, Any], spec: bytes, *inputs: Any) -> Iterator[Any]:
    """Travels by value. A node without the package takes the driver's, if it sees the same files."""
    if package_folder not in sys.path:
        sys.path.append(package_folder)
    from miter import ray_task

    yield from ray_task.run(ray_task.Setup(**setup), spec, inputs)


class Cluster:
    def __init__(self, address: str) -> None:
        os.environ["RAY_IGNORE_UNHANDLED_ERRORS"] = "1"  # The first error of a stage is reported, and it is enough.
        try:
            import ray
        except ImportError:
            raise ClusterError(
                "CLUSTER.UNAVAILABLE", f'{sys.executable} lacks Ray: pip install "miter[ray]".'
            ) from None
        from ray._private.utils import read_ray_address

        if address == "ray" and not os.environ.get("RAY_ADDRESS") and not read_ray_address():
            print("miter: there is no Ray cluster to join, so one is started on this machine.", file=sys.stderr)
            keep_private()
        ray.init(None if address == "ray" else address, logging_level=logging.ERROR)
        self.address, self._ray = address, ray
        self._task = ray.remote(max_retries=MOST_RETRIES, scheduling_strategy="SPREAD", enable_task_events=False)(
            run_task
        )
        self._outputs: dict[int, list[list[Any]]] = {}  # By stage, task and bucket.
        self._nodes: list[tuple[int, float]] = []
        self._nodes_seen = 0.0
        self._job_files: dict[tuple[str, int], Any] = {}
        self._library = find_library()

    def capacity(self, request: dict[str, Any], blobs: list[bytes], caller: socket.socket) -> Frames:
        """A task takes all the cores of the smallest node, so that a node builds a broadcast table once."""
        if time.monotonic() - self._nodes_seen > CAPACITY_SECONDS:
            alive = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
            self._nodes = [(int(node["CPU"]), node.get("memory", 0)) for node in alive if node.get("CPU", 0) >= 1]
            self._nodes_seen = time.monotonic()
        nodes = self._nodes or [(1, 4 << 30)]  # A cluster that scales from nothing.
        threads = min(request["threads"] or MOST_TASK_THREADS, *(cores for cores, _ in nodes))
        memory = min(memory / (cores // threads) for cores, memory in nodes) * MEMORY_SHARE
        return [struct.pack("<3Q", sum(cores // threads for cores, _ in nodes), threads, max(int(memory), 64 << 20))]

    def _share_job_files(self) -> dict[str, Any]:
        versions = {(name, path.stat().st_mtime_ns): path for name, path in job_folder.files_for_workers().items()}
        known = self._job_files
        self._job_files = shared = {
            key: known.get(key) or self._ray.put(path.read_bytes()) for key, path in versions.items()
        }
        return {name: content for (name, _), content in shared.items()}

    def _setup(self, request: dict[str, Any]) -> dict[str, Any]:
        names = [name for name in os.environ if name.startswith(FORWARDED) and name not in NOT_FORWARDED]
        setup = {
            "library": self._library,
            "part_count": request["parts"],
            "memory_bytes": request["memory"],
            "environment": {name: os.environ[name] for name in names},
        }
        return (
            setup
            | {"module_path": sys.path, "program": os.environ.get("MITER", ""), "job_files": self._share_job_files()}
            if request["python"]
            else setup
        )

    def _part(self, address: list[int]) -> Any:
        stage, task, bucket = address
        if stage not in self._outputs:
            raise ClusterError("CLUSTER.UNAVAILABLE", "Cached rows were lost with an earlier connection to Ray.")
        return self._outputs[stage][task][bucket]

    def _submit(self, request: dict[str, Any], blobs: list[bytes]) -> list[list[Any]]:
        count = len(request["inputs"])
        held = {number: np.frombuffer(blob, np.uint8) for number, blob in enumerate(blobs[count:], count)}
        values = {key: self._ray.put(data) if data.size > SHARED_BLOB_BYTES else data for key, data in held.items()}
        # Ray takes a single result to be the generator itself, so there are always two or more.
        setup = self._setup(request | {"parts": max(request["parts"], 1)})
        task = self._task.options(num_cpus=request["threads"], num_returns=setup["part_count"] + 1)
        package_folder = str(Path(__file__).resolve().parents[1])
        return [
            task.remote(
                package_folder,
                setup,
                spec,
                *(values[key] if isinstance(key, int) else self._part(key) for key in inputs),
            )
            for spec, inputs in zip(blobs, request["inputs"], strict=False)
        ]

    def _get(self, references: list[Any], caller: socket.socket) -> list[Any]:
        """Raises as soon as one has failed, or the caller has hung up."""
        values: dict[Any, Any] = {}
        pending = references
        while pending:
            ready, pending = self._ray.wait(pending, num_returns=len(pending), timeout=CANCEL_CHECK_SECONDS)
            values.update(zip(ready, self._ray.get(ready), strict=True))
            if pending and has_hung_up(caller):
                raise ConnectionError
        return [values[reference] for reference in references]

    def run(self, request: dict[str, Any], blobs: list[bytes], caller: socket.socket) -> Frames:
        outputs = self._submit(request, blobs)
        self._outputs[request["stage"]] = [own[:-1] for own in outputs]
        try:
            results = self._get([own[-1] for own in outputs], caller)
        except BaseException:
            self.release(request["stage"])
            for own in outputs:
                self._ray.cancel(own[-1])
            raise
        if has_hung_up(caller):  # Its release may have come first.
            self.release(request["stage"])
        if job_folder.VARIABLE in os.environ and (updates := b"".join(updates for _, updates in results)):
            job_folder.add_updates(updates)
        return [report for report, _ in results]

    def fetch(self, request: dict[str, Any], blobs: list[bytes], caller: socket.socket) -> Frames:
        from miter.ray_task import require_part

        return [require_part(self._get([self._part(request["part"])], caller)[0]).data]

    def release(self, stage: int) -> None:
        self._outputs.pop(stage, None)

    def close(self) -> None:
        self._ray.shutdown()


def has_hung_up(caller: socket.socket) -> bool:
    waiting = select.poll()
    waiting.register(caller, select.POLLIN)
    return bool(waiting.poll(0))


def describe(error: BaseException) -> tuple[str, str]:
    """The engine's own errors keep their class, however many tasks have passed them on."""
    while getattr(error, "cause", None):
        error = error.cause  # type: ignore[attr-defined]
    if type(error).__name__ in ("ClusterError", "TaskError"):
        return error.args[0], error.args[1]
    return "CLUSTER.TASK_FAILED", f"{type(error).__name__}: {error}"


class Bridge:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._starter = ThreadPoolExecutor(1)  # It must last: a Ray that it starts dies with it.
        self.cluster: Cluster | None = None

    def _connect(self, address: str) -> Cluster:
        with self._lock:
            try:
                self.cluster = self.cluster or self._starter.submit(Cluster, address).result()
            except (OSError, ValueError, RuntimeError) as error:
                raise ClusterError("CLUSTER.UNAVAILABLE", f"Cannot join the Ray cluster: {error}") from None
        if address and address != self.cluster.address:
            raise ClusterError("CLUSTER.UNAVAILABLE", f"This process uses the cluster {self.cluster.address} already.")
        return self.cluster

    def serve(self, caller: socket.socket) -> None:
        with contextlib.suppress(ConnectionError, struct.error), caller, caller.makefile("rwb") as file:

            def receive() -> bytes:
                size = NUMBER.unpack(file.read(NUMBER.size))[0]
                if len(frame := file.read(size)) < size:
                    raise ConnectionError
                return frame

            request = json.loads(receive())
            blobs = [receive() for _ in range(request["blobs"])]
            try:
                frames = [b"", *getattr(self._connect(request["address"]), request["verb"])(request, blobs, caller)]
            except Exception as error:
                frames = [text.encode(errors="replace") for text in describe(error)]
            for frame in frames:
                file.write(NUMBER.pack(len(frame)))
                file.write(frame)


def main() -> None:
    os.setsid()  # Ctrl-C is for the engine, which then cancels its calls.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What workers print must not mix with results.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    engine = socket.socket(fileno=SOCKET)
    engine.set_inheritable(False)
    bridge = Bridge()
    try:
        while (packet := socket.recv_fds(engine, NUMBER.size, 1, socket.MSG_CMSG_CLOEXEC))[0]:
            if packet[1]:
                caller = socket.socket(fileno=packet[1][0])
                caller.set_inheritable(False)
                threading.Thread(target=bridge.serve, args=[caller], daemon=True).start()
            elif bridge.cluster:
                bridge.cluster.release(NUMBER.unpack(packet[0])[0])
    finally:
        if bridge.cluster:
            bridge.cluster.close()


if __name__ == "__main__":
    main()
