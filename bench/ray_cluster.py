"""A Ray cluster of several nodes on this machine, on loopback only, for benchmarks and tests."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Else Ray finds its address by way of a public one, on any system.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_memory_monitor_refresh_ms": "0",  # The nodes share this machine's memory with all else.
}
# A dead node is noticed within seconds, and not after a minute.
HEALTH_CHECKS = {"initial_delay_ms": "0", "period_ms": "500", "timeout_ms": "5000", "failure_threshold": "5"}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class RayCluster:
    """The first node is the head. `environment` is what a driver needs to join it."""

    def __init__(self, nodes: int, cores: int, store_bytes: int, memory_bytes: int) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="ray"))  # Short, as it holds sockets.
        self._sizes = {"num_cpus": cores, "object_store_memory": store_bytes, "memory": memory_bytes}
        port = free_port()
        self._shared = ENVIRONMENT | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self.environment = self._shared | {"RAY_ADDRESS": f"127.0.0.1:{port}", "PYSPARK_PYTHON": sys.executable}
        self.nodes: list[subprocess.Popen[bytes]] = []
        try:
            self._start({"gcs_server_port": port, "no_monitor": True})
            for _ in range(nodes - 1):
                self.add_node()
        except BaseException:
            self.stop()
            raise

    def _start(self, parameters: dict[str, object]) -> None:
        checks = {f"RAY_health_check_{name}": value for name, value in HEALTH_CHECKS.items()}
        # The nodes get no credentials: those must come from the driver.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "RAY_"))}
        node = subprocess.Popen(
            [sys.executable, "-m", __name__, json.dumps(parameters | self._sizes | {"temp_dir": str(self.folder)})],
            env=inherited | self._shared | checks | {"PYTHONPATH": f"{ROOT}:{ROOT / 'python'}"},
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.nodes.append(node)
        assert node.stdout
        if not node.stdout.readline():
            raise RuntimeError("A Ray node did not start.")

    def add_node(self) -> None:
        self._start({"gcs_address": self.environment["RAY_ADDRESS"]})

    @contextlib.contextmanager
    def client_server(self) -> Iterator[str]:
        """Gives a ray:// address. It serves in one process, as the usual proxy tries its ports on every interface."""
        port = free_port()
        options = [
            f"--address={self.environment['RAY_ADDRESS']}",
            "--host=127.0.0.1",
            f"--port={port}",
            "--mode=legacy",
        ]
        command = [sys.executable, "-m", "ray.util.client.server", *options]
        with subprocess.Popen(command, env=os.environ | self.environment, cwd=self.folder) as server:
            try:
                while server.poll() is None and not is_listening(port):
                    time.sleep(0.1)
                yield f"ray://127.0.0.1:{port}"
            finally:
                server.kill()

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
        node.communicate()
        self.nodes.remove(node)

    def stop(self) -> None:
        for node in self.nodes[::-1]:
            self.kill(node)
        shutil.rmtree(self.folder, ignore_errors=True)


def run_node(parameters: dict[str, Any]) -> None:
    """Starts a node as ray.cluster_utils does, but in a process of its own, which ends when its input does."""
    from miter.ray_bridge import keep_private

    keep_private()
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    ready = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
    fixed = {"node_ip_address": "127.0.0.1", "num_gpus": 0, "include_dashboard": False}
    Node(RayParams(**ports, **fixed, **parameters), head="gcs_address" not in parameters)
    print(file=ready, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    run_node(json.loads(sys.argv[1]))
