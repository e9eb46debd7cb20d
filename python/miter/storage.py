"""miter's file-system interface, which `miter fs` serves. src/cli/file_service.c gives the protocol."""

from __future__ import annotations

import atexit
import io
import os
import subprocess
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO

from miter import server

BUFFER_BYTES = 8 << 20
SETTING_PREFIXES = ("spark.hadoop.", "fs.", "dfs.", "miter.storage.")

_lock = threading.Lock()
_services: dict[int, subprocess.Popen[bytes]] = {}  # By process, since workers fork.


def is_remote(path: str) -> bool:
    return not path.startswith(("/", "file:")) and ("://" in path or path.startswith("hdfs:/"))


def absolute(name: object) -> str:
    """A URL on a store, or a local path from the root."""
    text = str(name)
    return text if is_remote(text) else os.path.abspath(text.removeprefix("file://").removeprefix("file:"))


def _exchange(request: bytes) -> tuple[str, bytes]:
    service = _services.pop(os.getpid(), None)
    if not service:
        pipe = subprocess.PIPE
        service = subprocess.Popen([server.find_program(), "fs"], stdin=pipe, stdout=pipe, start_new_session=True)
        atexit.register(service.wait)
        atexit.register(service.kill)
    assert service.stdin and service.stdout
    service.stdin.write(request)
    service.stdin.flush()
    outcome, _, length = service.stdout.readline().decode().partition(" ")
    if not length:
        raise OSError(f"`miter fs` ended with status {service.wait()}.")
    answer = service.stdout.read(int(length))
    _services[os.getpid()] = service  # Only now: one that was interrupted has an answer left to give.
    return outcome, answer


@dataclass(frozen=True)
class Status:
    path: str
    is_folder: bool
    size: int
    modified_millis: int
    version: str

    @property
    def url(self) -> str:
        return self.path if is_remote(self.path) else "file:" + self.path


class Storage:
    """It can be sent to workers, and takes the settings for stores with it."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        self._settings = [text for pair in settings.items() if pair[0].startswith(SETTING_PREFIXES) for text in pair]

    def call(self, operation: str, path: object, *others: object) -> bytes:
        arguments = [absolute(path), *others]
        strings = [
            os.fsencode(str(x)) for x in (operation, len(arguments), *arguments, len(self._settings), *self._settings)
        ]
        if any(b"\0" in string for string in strings):
            raise ValueError("A path or setting holds a zero byte.")
        with _lock:
            outcome, answer = _exchange(b"".join(string + b"\0" for string in strings))
        if outcome == "ok":
            return answer
        kind = NotImplementedError if outcome.startswith("UNSUPPORTED") else OSError
        raise kind(f"[{outcome}] {answer.decode(errors='replace')}")

    def _statuses(self, operation: str, path: object) -> list[Status]:
        strings = os.fsdecode(self.call(operation, path)).split("\0")[:-1]
        rows = sorted(strings[first : first + 5] for first in range(0, len(strings), 5))
        return [Status(name, kind == "folder", int(size), int(time), tag) for name, kind, size, time, tag in rows]

    def stat(self, path: object) -> Status | None:
        return next(iter(self._statuses("stat", path)), None)

    def require(self, path: object) -> Status:
        status = self.stat(path)
        if not status:
            raise FileNotFoundError(f"Path does not exist: {path}")
        return status

    def children(self, folder: object) -> list[Status]:
        return self._statuses("list", folder)

    def glob(self, pattern: object) -> list[Status]:
        return self._statuses("glob", pattern)

    def open(self, file: Status) -> IO[bytes]:
        return io.BufferedReader(_Reader(self, file), BUFFER_BYTES) if is_remote(file.path) else open(file.path, "rb")


class _Reader(io.RawIOBase):
    def __init__(self, storage: Storage, file: Status) -> None:
        self._storage, self._file, self._position = storage, file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def _take(self, most: int) -> bytes:
        file, length = self._file, min(most, self._file.size - self._position)
        content = (
            self._storage.call("read", file.path, file.size, file.version, self._position, length)
            if length > 0
            else b""
        )
        self._position += len(content)
        return content

    def readall(self) -> bytes:
        return self._take(self._file.size)

    def readinto(self, room: memoryview) -> int:  # type: ignore[override]
        content = self._take(len(room))
        room[: len(content)] = content
        return len(content)
