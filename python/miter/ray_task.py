"""A task on a Ray worker: hands libmiter its bytes and inputs, and Ray its outputs."""

from __future__ import annotations

import atexit
import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import ray

from miter import job_folder

CANCEL_CHECK_SECONDS = 0.05
_engine_thread = ThreadPoolExecutor(1)
_versions_written: dict[str, Any] = {}


@dataclass
class Setup:
    """What the tasks of a stage have in common."""

    library: str  # The driver's, which serves where the node has none of its own.
    part_count: int
    memory_bytes: int
    environment: dict[str, str] = field(repr=False)  # Some values are secret.
    module_path: list[str] | None = None  # Set if the stage calls users' functions, as are the next two.
    program: str = ""
    job_files: dict[str, Any] = field(default_factory=dict)


class TaskError(Exception):
    """The engine's error: its class and its message."""


class _Error(ctypes.Structure):
    _fields_ = (("error_class", ctypes.c_char * 96), ("message", ctypes.c_char * 2048))


class _Bytes(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_uint64))


@cache
def load_library(drivers: str) -> ctypes.CDLL:
    own = Path(__file__).with_name("libmiter.so")
    library = ctypes.CDLL(str(own) if own.exists() else drivers if os.path.exists(drivers) else own.name)
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    for name, result, arguments in (
        ("miter_set_memory_limit", None, [size]),
        ("miter_task_open", pointer, []),
        ("miter_task_run", ctypes.c_int, [pointer, pointer, size, pointer, pointer]),
        ("miter_task_part", ctypes.c_int, [pointer, ctypes.c_uint32, pointer, pointer]),
        ("miter_task_report", _Bytes, [pointer]),
        ("miter_task_cancel", None, [pointer]),
        ("miter_task_close", None, [pointer]),
    ):
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


@cache
def _own_job_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="miter-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ[job_folder.VARIABLE] = folder
    return Path(folder)


def _prepare_python(setup: Setup) -> None:
    """For the processes that the engine starts: this worker's interpreter, and a copy of the job's private folder."""
    folder = _own_job_folder()
    path = os.pathsep.join(dict.fromkeys([*sys.path, *(setup.module_path or [])]))
    os.environ.update(PYSPARK_PYTHON=sys.executable, PYTHONPATH=path)
    if os.path.exists(setup.program):
        os.environ.setdefault("MITER", setup.program)
    for name, content in setup.job_files.items():
        if _versions_written.get(name) != content.hex():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(ray.get(content))
            _versions_written[name] = content.hex()
    job_folder.take_updates()  # Those of a task that failed.


def require_part(part: np.ndarray | None) -> np.ndarray:
    """A task that ran again may have found its parts small enough to put in its report, which nobody reads twice."""
    if part is None:
        raise TaskError("CLUSTER.STAGE_OUTPUT_CHANGED", "Rows were lost with a node, and were not made again.")
    return part


def _check(status: int, error: _Error) -> None:
    if status:
        raise TaskError(error.error_class.decode(), error.message.decode(errors="replace"))


def _execute(library: ctypes.CDLL, task: int, spec: bytes, inputs: Sequence[np.ndarray]) -> None:
    """Ray cancels by interrupting the main thread, so the engine runs on another."""
    error = _Error()
    addresses = (ctypes.c_void_p * len(inputs))(*(require_part(part).ctypes.data for part in inputs))
    running = _engine_thread.submit(library.miter_task_run, task, spec, len(spec), addresses, ctypes.byref(error))
    try:
        while wait([running], CANCEL_CHECK_SECONDS).not_done:
            pass
    except BaseException:
        library.miter_task_cancel(task)
        wait([running])
        raise
    _check(running.result(), error)


def _part(library: ctypes.CDLL, task: int, index: int) -> np.ndarray | None:
    """A view of the engine's memory, good until the next call."""
    error, part = _Error(), _Bytes()
    _check(library.miter_task_part(task, index, ctypes.byref(part), ctypes.byref(error)), error)
    return np.frombuffer((ctypes.c_char * part.size).from_address(part.data), np.uint8) if part.data else None


def run(setup: Setup, spec: bytes, inputs: Sequence[np.ndarray]) -> Iterator[Any]:
    """Yields each part, and then the report with the accumulators' updates. Ray stores each in turn."""
    os.environ.update(setup.environment)
    library = load_library(setup.library)
    library.miter_set_memory_limit(setup.memory_bytes)
    calls_python = setup.module_path is not None
    if calls_python:
        _prepare_python(setup)
    task = library.miter_task_open()
    if not task:
        raise MemoryError
    try:
        _execute(library, task, spec, inputs)
        for index in range(setup.part_count):
            yield _part(library, task, index)
        report = library.miter_task_report(task)
        result = ctypes.string_at(report.data, report.size), job_folder.take_updates() if calls_python else b""
    finally:
        library.miter_task_close(task)
    yield result
