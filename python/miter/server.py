"""The private server of this process."""

import atexit
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from miter import shared

_url: str | None = None
page_url: str | None = None


def find_program() -> str:
    built = Path(__file__).resolve().parents[2] / "build"
    places = os.pathsep.join([sysconfig.get_path("scripts"), str(built), os.environ.get("PATH", "")])
    program = os.environ.get("MITER") or shutil.which("miter", path=places)
    if not program:
        raise FileNotFoundError("The miter program is not on the PATH. Set MITER to its path.")
    return program


def start(options: list[str]) -> str:
    """Starts the server, unless it runs, and returns its URL. It ends when the pipe to it closes, however we end."""
    global _url, page_url
    if _url:
        return _url
    os.environ.setdefault("PYTHONHASHSEED", "0")
    os.environ.pop("SPARK_CONNECT_AUTHENTICATE_TOKEN", None)
    shared.choose_folder()
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.Popen(
        [find_program(), "serve", "--private", "--port", "0", *options],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        start_new_session=True,  # Ctrl-C is for the job, which then interrupts its query.
        text=True,
    )
    assert process.stdout
    # As a plain header. Given as a token, it costs gRPC a new thread for every call.
    _url = process.stdout.readline().strip().replace(";token=", ";authorization=Bearer%20")
    if not _url:
        raise RuntimeError(f"The miter server did not start (status {process.wait()}).")
    page_url = process.stdout.readline().strip() or None
    atexit.register(process.communicate)
    return _url
