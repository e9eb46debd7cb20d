"""What a job and its workers exchange through a private folder: broadcasts, accumulators' updates and added files."""

import atexit
import importlib
import io
import os
import pickle
import secrets
import shutil
import sys
import tempfile
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

from pyspark.accumulators import Accumulator, _accumulatorRegistry

from miter import job_folder

ARCHIVES = (".zip", ".egg", ".whl")
_updates_lock = threading.Lock()


def choose_folder() -> None:
    path = os.path.join(tempfile.gettempdir(), f"miter-{secrets.token_hex(16)}")
    os.environ[job_folder.VARIABLE] = path
    atexit.register(shutil.rmtree, path, ignore_errors=True)


def files_folder() -> Path:
    path = job_folder.folder() / "files"
    path.mkdir(exist_ok=True)
    return path


def use_added_files() -> None:
    from pyspark.core.files import SparkFiles

    root = Path(os.environ.get(job_folder.VARIABLE, os.devnull), "files")
    if not root.is_dir():
        return
    SparkFiles._root_directory, SparkFiles._is_running_on_worker = str(root), True
    entries = [root, *(path for path in root.iterdir() if path.suffix in ARCHIVES)]
    sys.path[1:1] = [str(entry) for entry in entries if str(entry) not in sys.path]
    importlib.invalidate_caches()


@lru_cache(maxsize=16)
def _load(name: str) -> Any:
    return pickle.loads((job_folder.folder() / name).read_bytes())


class Broadcast:
    """A value that each worker reads once."""

    def __init__(self, value: Any) -> None:
        from pyspark import cloudpickle

        self._name = f"broadcast-{secrets.token_hex(8)}"
        (job_folder.folder() / self._name).write_bytes(cloudpickle.dumps(value))
        self.value = value

    def __getstate__(self) -> dict[str, str]:
        return {"_name": self._name}

    def __getattr__(self, name: str) -> Any:
        if name != "value":
            raise AttributeError(name)
        self.value = _load(self._name)
        return self.value

    def unpersist(self, blocking: bool = False) -> None:
        """Workers keep only the latest few values, so there is nothing to do."""

    def destroy(self, blocking: bool = False) -> None:
        (job_folder.folder() / self._name).unlink(missing_ok=True)


def publish_updates(succeeded: bool) -> None:
    """In a worker, after each task. As in Spark, what a failed task added does not count."""
    updates = []
    for key, accumulator in _accumulatorRegistry.items():
        updates.append((key, accumulator._value))
        accumulator._value = accumulator.accum_param.zero(accumulator._value)
    if updates and succeeded:
        job_folder.add_updates(pickle.dumps(updates))


def _apply_updates() -> None:
    with _updates_lock:
        pickles = io.BytesIO(job_folder.take_updates())
        while pickles.tell() < pickles.getbuffer().nbytes:
            for key, update in pickle.load(pickles):
                _accumulatorRegistry[key].add(update)


class DriverAccumulator(Accumulator):  # type: ignore[misc]
    @property
    def value(self) -> Any:
        _apply_updates()
        return self._value

    @value.setter
    def value(self, value: Any) -> None:
        _apply_updates()
        self._value = value

    def __str__(self) -> str:
        return str(self.value)
