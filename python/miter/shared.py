"""What a job and its workers exchange through a private folder: broadcasts, accumulators' updates and added files."""

import atexit
import fcntl
import importlib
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

FOLDER_VARIABLE = "MITER_JOB_FOLDER"
ARCHIVES = (".zip", ".egg", ".whl")
_updates_lock = threading.Lock()


def choose_folder() -> None:
    path = os.path.join(tempfile.gettempdir(), f"miter-{secrets.token_hex(16)}")
    os.environ[FOLDER_VARIABLE] = path
    atexit.register(shutil.rmtree, path, ignore_errors=True)


def folder() -> Path:
    """Made on first need."""
    path = Path(os.environ[FOLDER_VARIABLE])
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def files_folder() -> Path:
    path = folder() / "files"
    path.mkdir(exist_ok=True)
    return path


def use_added_files() -> None:
    from pyspark.core.files import SparkFiles

    root = Path(os.environ.get(FOLDER_VARIABLE, os.devnull), "files")
    if not root.is_dir():
        return
    SparkFiles._root_directory, SparkFiles._is_running_on_worker = str(root), True
    entries = [root, *(path for path in root.iterdir() if path.suffix in ARCHIVES)]
    sys.path[1:1] = [str(entry) for entry in entries if str(entry) not in sys.path]
    importlib.invalidate_caches()


@lru_cache(maxsize=16)
def _load(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


class Broadcast:
    """A value that each worker reads once."""

    def __init__(self, value: Any) -> None:
        from pyspark import cloudpickle

        self._path = folder() / f"broadcast-{secrets.token_hex(8)}"
        self._path.write_bytes(cloudpickle.dumps(value))
        self.value = value

    def __getstate__(self) -> dict[str, Path]:
        return {"_path": self._path}

    def __getattr__(self, name: str) -> Any:
        if name != "value":
            raise AttributeError(name)
        self.value = _load(self._path)
        return self.value

    def unpersist(self, blocking: bool = False) -> None:
        """Workers keep only the latest few values, so there is nothing to do."""

    def destroy(self, blocking: bool = False) -> None:
        self._path.unlink(missing_ok=True)


def publish_updates(succeeded: bool) -> None:
    """In a worker, after each task. As in Spark, what a failed task added does not count."""
    updates = []
    for key, accumulator in _accumulatorRegistry.items():
        updates.append((key, accumulator._value))
        accumulator._value = accumulator.accum_param.zero(accumulator._value)
    if updates and succeeded:
        with open(folder() / "updates", "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            pickle.dump(updates, file)


def _apply_updates() -> None:
    with _updates_lock, open(folder() / "updates", "a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        while file.peek(1):
            for key, update in pickle.load(file):
                _accumulatorRegistry[key].add(update)
        file.truncate(0)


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
