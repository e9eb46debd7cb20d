"""The part of Hadoop's FileSystem that jobs reach through spark._jvm."""

from __future__ import annotations

import os
import shutil
from typing import Any, NoReturn
from urllib.parse import urlsplit

from pyspark.sql.connect.session import SparkSession

from miter.storage import Status, Storage, absolute, is_remote

PREFIX = "spark.hadoop."


class JavaObject:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"miter has no JVM, and does not support {type(self).__name__}.{name}.")


def _session() -> SparkSession | None:
    return SparkSession.getActiveSession() or SparkSession._get_default_session()


def storage_for(path: object, settings: dict[str, str] | None = None) -> Storage:
    """Only a store needs the session's settings, which cost a call."""
    session = _session() if "://" in str(path) or is_remote(str(path)) else None
    return Storage((session.conf.getAll if session else {}) | (settings or {}))


class URI(JavaObject):
    def __init__(self, text: str) -> None:
        self._text = text

    @staticmethod
    def create(text: str) -> URI:
        return URI(text)

    def getPath(self) -> str:
        return self._text.removeprefix("file:") if "://" not in self._text else "/" + self._authority_and_path()[2]

    def getHost(self) -> str | None:
        return urlsplit(self._text).hostname

    def getAuthority(self) -> str | None:
        return self._authority_and_path()[0] or None

    def _authority_and_path(self) -> tuple[str, str, str]:
        return self._text.partition("://")[2].partition("/")

    def getScheme(self) -> str | None:
        return urlsplit(self._text).scheme or None

    def __str__(self) -> str:
        return self._text

    toString = __str__


class Configuration(JavaObject):
    """Values over those of the session's spark.hadoop.* settings."""

    def __init__(self, other: object = None) -> None:
        self._values: dict[str, str] = dict(other._values) if isinstance(other, Configuration) else {}

    def get(self, key: str, default: str | None = None) -> str | None:
        session = _session()
        return self._values.get(PREFIX + key, session.conf.get(PREFIX + key, default) if session else default)

    def set(self, key: str, value: str) -> None:
        self._values[PREFIX + key] = value


class SessionConfiguration(Configuration):
    """The one that queries use."""

    def set(self, key: str, value: str) -> None:
        session = _session()
        assert session
        session.conf.set(PREFIX + key, value)


class Path(JavaObject):
    def __init__(self, first: object, child: object = None) -> None:
        self._text = (str(first) if child is None else os.path.join(str(first), str(child))).rstrip("/") or "/"

    def getName(self) -> str:
        return os.path.basename(self._text)

    def getParent(self) -> Path:
        return Path(os.path.dirname(self._text) or ".")

    def getFileSystem(self, configuration: object) -> FileSystem:
        return FileSystem.get(self, configuration)

    def toUri(self) -> URI:
        return URI(self._text)

    def __str__(self) -> str:
        return self._text

    toString = __repr__ = __str__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Path) and self._text == other._text

    equals = __eq__

    def __hash__(self) -> int:
        return hash(self._text)


class FileStatus(JavaObject):
    def __init__(self, status: Status) -> None:
        self._status = status

    def getPath(self) -> Path:
        return Path(self._status.url)

    def getLen(self) -> int:
        return self._status.size

    def getModificationTime(self) -> int:
        return self._status.modified_millis

    def isDirectory(self) -> bool:
        return self._status.is_folder

    isDir = isDirectory

    def isFile(self) -> bool:
        return not self._status.is_folder


class RemoteIterator(JavaObject):
    def __init__(self, items: list[FileStatus]) -> None:
        self._items = items[::-1]

    def hasNext(self) -> bool:
        return bool(self._items)

    def next(self) -> FileStatus:
        return self._items.pop()


def _shown(statuses: list[Status]) -> list[FileStatus]:
    """As Hadoop does, leaves out checksum files."""
    return [
        FileStatus(s) for s in statuses if not (os.path.basename(s.path).startswith(".") and s.path.endswith(".crc"))
    ]


class FileSystem(JavaObject):
    def __init__(self, root: str, settings: dict[str, str]) -> None:
        self._root, self._settings = root, settings

    @staticmethod
    def get(*arguments: object) -> FileSystem:
        """A path without a scheme then lies on the store that the first argument names, if any."""
        scheme, separator, rest = (str(arguments[0]) if isinstance(arguments[0], URI | Path) else "").partition("://")
        root = scheme + separator + rest.partition("/")[0] if separator and scheme != "file" else ""
        return FileSystem(root, arguments[-1]._values if isinstance(arguments[-1], Configuration) else {})

    getLocal = get

    def _url(self, path: Path) -> str:
        text = str(path)
        if not self._root or is_remote(text) or text.startswith("file:"):
            return absolute(text)
        if not text.startswith("/"):
            raise ValueError(f"The path {text} on {self._root} must start with a slash.")
        return self._root + text

    def _storage(self, path: Path) -> Storage:
        return storage_for(self._url(path), self._settings)

    def _stat(self, path: Path) -> Status | None:
        return self._storage(path).stat(self._url(path))

    def exists(self, path: Path) -> bool:
        return self._stat(path) is not None

    def isDirectory(self, path: Path) -> bool:
        return bool((status := self._stat(path)) and status.is_folder)

    def isFile(self, path: Path) -> bool:
        return bool((status := self._stat(path)) and not status.is_folder)

    def getFileStatus(self, path: Path) -> FileStatus:
        return FileStatus(self._storage(path).require(self._url(path)))

    def listStatus(self, path: Path) -> list[FileStatus]:
        storage = self._storage(path)
        status = storage.require(self._url(path))
        return _shown(storage.children(status.path) if status.is_folder else [status])

    def globStatus(self, pattern: Path) -> list[FileStatus]:
        return _shown(self._storage(pattern).glob(self._url(pattern)))

    def listFiles(self, path: Path, recursive: bool) -> RemoteIterator:
        def files(folder: Path) -> list[FileStatus]:
            found = []
            for status in self.listStatus(folder):
                found += [status] if status.isFile() else files(status.getPath()) if recursive else []
            return found

        return RemoteIterator(files(path))

    def mkdirs(self, path: Path) -> bool:
        self._storage(path).call("make_folder", self._url(path))
        return True

    def rename(self, source: Path, target: Path) -> bool:
        """Moves into the target if that is a folder. False, and no change, if the new name is taken."""
        if self.isDirectory(target):
            target = Path(target, source.getName())
        if self.exists(target) or not self.exists(source):
            return False
        old, new = self._url(source), self._url(target)
        if not is_remote(old) and not is_remote(new):
            self.mkdirs(target.getParent())
            shutil.move(old, new)  # It copies between disks.
        else:
            self._storage(source).call("move", old, new)
        return True

    def delete(self, path: Path, recursive: bool = True) -> bool:
        storage, url = self._storage(path), self._url(path)
        status, is_link = storage.stat(url), os.path.islink(url)
        is_folder = status and status.is_folder and not is_link
        if is_folder and not recursive and storage.children(url):
            raise OSError(f"Directory {url} is not empty")
        if status or is_link:
            storage.call("remove_tree" if is_folder else "remove_file", url)
        return bool(status or is_link)

    def close(self) -> None:
        """Nothing is open."""


class JavaContext(JavaObject):
    def __init__(self) -> None:
        self._configuration = SessionConfiguration()

    def hadoopConfiguration(self) -> Configuration:
        return self._configuration


CLASSES = {
    "java.net.URI": URI,
    "org.apache.hadoop.conf.Configuration": Configuration,
    "org.apache.hadoop.fs.FileStatus": FileStatus,
    "org.apache.hadoop.fs.FileSystem": FileSystem,
    "org.apache.hadoop.fs.Path": Path,
}


class Package:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __getattr__(self, name: str) -> Any:
        full_name = self._prefix + name
        if full_name in CLASSES:
            return CLASSES[full_name]
        if name.islower() and not name.startswith("_"):
            return Package(full_name + ".")
        raise AttributeError(f"miter has no JVM, and does not support {full_name}. It has only {', '.join(CLASSES)}.")


JVM = Package("")
