"""Starts real stores on loopback. tests/cluster/install.sh fetches them."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError
from stores import ACCESS_KEY, BUCKET, S3, SECRET_KEY, Hdfs

TOOLS = Path(os.environ.get("MITER_CLUSTER_TOOLS", "build/cluster")).resolve()
START_SECONDS = 180


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def running(command, folder, **options):
    """The kernel ends the server if the tests are killed."""
    command = [shutil.which("setpriv"), "--pdeathsig", "KILL", *command]
    with open(folder / "server.log", "wb") as log:
        process = subprocess.Popen(command, cwd=folder, **({"stdout": log, "stderr": log} | options))
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def wait_until_writable(store, process, folder):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(BotoCoreError, ClientError):
            store.client.create_bucket(Bucket=BUCKET)
        with contextlib.suppress(BotoCoreError, ClientError):
            return store.put("ready", b"yes")
        time.sleep(0.5)
    raise RuntimeError("SeaweedFS did not start:\n" + (folder / "server.log").read_text()[-3000:])


@contextlib.contextmanager
def seaweedfs(folder):
    """By default it binds to the machine's outward address, and also serves a file browser, IAM and Iceberg."""
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    user = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "List", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    names = [f"{server}.port{kind}" for server in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "dir": ".",
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.telemetry.url": "",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 4096,
        "volume.max": 32,
        "volume.minFreeSpace": "100MiB",
        "filer.disableDirListing": "true",
        "filer.ui.deleteDir": "false",
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.iam": "false",
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
    }
    command = [TOOLS / "seaweedfs/bin/weed", "server", *(f"-{key}={value}" for key, value in options.items())]
    with running(command, folder, env={"HOME": str(folder), "TMPDIR": str(folder)}) as process:
        store = S3(ports["s3.port"])
        store.process = process
        wait_until_writable(store, process, folder)
        yield store


@contextlib.contextmanager
def hdfs(folder):
    # Java then resolves names from this file alone, and asks no name server.
    (folder / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    command = ["java", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]
    command += ["-Djdk.net.hosts.file=hosts", "--add-opens=java.base/java.lang=ALL-UNNAMED"]
    command += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    command += ["-cp", (TOOLS / "hadoop.classpath").read_text(), Path(__file__).parent / "hdfs/MiniCluster.java"]
    with running([*command, folder / "data"], folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        port = process.stdout.readline()
        if not port:
            raise RuntimeError("HDFS did not start:\n" + (folder / "server.log").read_text()[-3000:])
        store = Hdfs(int(port))
        store.process = process
        yield store
