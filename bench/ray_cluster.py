"""A Ray cluster of several nodes on this machine, on loopback only, for benchmarks and tests."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PACKAGE_FOLDER = Path(__file__).resolve().parents[1] / "python"
# `ray start`, without the dashboard's process.
START = "from miter.ray_bridge import keep_private; keep_private(); from ray.scripts.scripts import main; main()"
ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Else Ray finds its address by way of a public one, on any system.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_memory_monitor_refresh_ms": "0",  # The nodes share this machine's memory with all else.
}
# A dead node is noticed within seconds, and not after a minute.
HEALTH_CHECKS = {"initial_delay_ms": "0", "period_ms": "500", "timeout_ms": "5000", "failure_threshold": "5"}
START_SECONDS = 180


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class RayCluster:
    """The first node is the head. `environment` is what a driver needs to join it."""

    def __init__(self, nodes: int, cores: int, store_bytes: int, memory_bytes: int, client: bool = False) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="ray"))  # Short, as it holds sockets.
        self._sizes = [f"--num-cpus={cores}", f"--object-store-memory={store_bytes}", f"--memory={memory_bytes}"]
        port, client_port = free_port(), free_port()
        self.client_url = f"ray://127.0.0.1:{client_port}"
        self.environment = ENVIRONMENT | {"RAY_ADDRESS": f"127.0.0.1:{port}", "PYSPARK_PYTHON": sys.executable}
        self.nodes: list[subprocess.Popen[bytes]] = []
        head = ["--head", f"--port={port}", f"--temp-dir={self.folder}", "--include-dashboard=false", "--no-monitor"]
        try:
            self._start([*head, f"--ray-client-server-port={client_port if client else 0}"])
            for _ in range(nodes - 1):
                self.add_node()
        except BaseException:
            self.stop()
            raise

    def _start(self, options: list[str]) -> None:
        checks = {f"RAY_health_check_{name}": value for name, value in HEALTH_CHECKS.items()}
        common = ["--block", "--node-ip-address=127.0.0.1", "--num-gpus=0", "--disable-usage-stats", *self._sizes]
        ports = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        # The nodes get no credentials: those must come from the driver.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "RAY_"))}
        with tempfile.NamedTemporaryFile(dir=self.folder, prefix="node", delete=False) as log:
            node = subprocess.Popen(
                [sys.executable, "-u", "-c", START, "start", *common, *ports, *options],
                env=inherited | ENVIRONMENT | checks | {"PYTHONPATH": str(PACKAGE_FOLDER)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.nodes.append(node)
        deadline = time.monotonic() + START_SECONDS
        while "--block" not in (output := Path(log.name).read_text()):
            if node.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"A Ray node did not start:\n{output}")
            time.sleep(0.1)

    def add_node(self) -> None:
        self._start([f"--address={self.environment['RAY_ADDRESS']}"])

    def processes(self, node: subprocess.Popen[bytes]) -> list[int]:
        """Those of the node's session, as Ray gives each worker a process group of its own."""
        found = []
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if os.getsid(int(name)) == node.pid:
                    found.append(int(name))
        return found

    def kill(self, node: subprocess.Popen[bytes]) -> None:
        """As when its machine loses power: its workers and its object store go without a word."""
        for ending in (signal.SIGSTOP, signal.SIGKILL):
            for pid in self.processes(node):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, ending)
        node.wait()
        self.nodes.remove(node)

    def stop(self) -> None:
        for node in self.nodes[::-1]:
            self.kill(node)
        shutil.rmtree(self.folder, ignore_errors=True)
