"""Spark Connect servers on the loopback interface."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

HOST = "127.0.0.1"
START_SECONDS = 180
SAIL = "from pysail.spark import SparkConnectServer; SparkConnectServer({!r}, {}).start(background=False)"


def spark_command(port: int) -> list[str]:
    import pyspark

    settings = {
        "spark.connect.grpc.binding.address": HOST,
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": HOST,
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.shuffle.partitions": 2,
        "spark.ui.enabled": "false",
    }
    return [
        str(Path(pyspark.__file__).parent / "bin" / "spark-submit"),
        *("--master", "local[1]", "--driver-memory", "2g"),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
        *(f"--conf={key}={value}" for key, value in settings.items()),
        "spark-internal",
    ]


def command_of(engine: str, miter: Path, port: int) -> list[str]:
    if engine == "miter":
        return [str(miter), "serve", "--private", "--port", "0"]
    return spark_command(port) if engine == "spark" else [sys.executable, "-c", SAIL.format(HOST, port)]


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def wait_for(process: subprocess.Popen[str], port: int) -> str:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError), socket.create_connection((HOST, port)):
            return f"sc://{HOST}:{port}"
        time.sleep(0.2)
    return ""


@contextlib.contextmanager
def server(engine: str, miter: Path, log_path: Path) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """Gives the URL and the process of a new server, which works in the current folder."""
    port = free_port()
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": HOST}
    environment.pop("SPARK_CONNECT_MODE_ENABLED", None)
    with (
        log_path.open("a") as log,
        subprocess.Popen(
            command_of(engine, miter, port),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if engine == "miter" else log,
            stderr=log,
            env=environment,
            start_new_session=True,
            text=True,
        ) as process,
    ):
        try:
            url = process.stdout.readline().strip() if process.stdout else wait_for(process, port)
            if not url:
                raise RuntimeError(f"The {engine} server did not start. See {log_path}.")
            yield url, process
        finally:
            stop(process)


def stop(process: subprocess.Popen[str]) -> None:
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(10)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
