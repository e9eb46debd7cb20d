"""The part of Hadoop's FileSystem that jobs reach through spark._jvm, on local files."""

from __future__ import annotations

import glob
import os
import shutil
from typing import Any, NoReturn
from urllib.parse import urlsplit


class JavaObject:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"miter has no JVM, and does not support {type(self).__name__}.{name}.")


def local_path(name: object) -> str:
    text = str(name)
    scheme, separator, rest = text.partition("://")
    if separator and scheme != "file":
        raise NotImplementedError(f"miter does not support the file system {scheme}:// here.")
    return rest if separator else text.removeprefix("file:")


class URI(JavaObject):
    def __init__(self, text: str) -> None:
        self._text = text

    @staticmethod
    def create(text: str) -> URI:
        return URI(text)

    def getPath(self) -> str:
        return local_path(self._text)

    def getScheme(self) -> str | None:
        return urlsplit(self._text).scheme or None

    def __str__(self) -> str:
        return self._text

    toString = __str__


class Configuration(JavaObject):
    def __init__(self, other: object = None) -> None:
        self._values: dict[str, str] = dict(other._values) if isinstance(other, Configuration) else {}

    def get(self, key: str, default: str | None = None) -> str | None:
        return self._values.get(key, default)

    def set(self, key: str, value: str) -> None:
        self._values[key] = value


class Path(JavaObject):
    def __init__(self, first: object, child: object = None) -> None:
        self._text = (str(first) if child is None else os.path.join(str(first), str(child))).rstrip("/") or "/"

    def getName(self) -> str:
        return os.path.basename(self._text)

    def getParent(self) -> Path:
        return Path(os.path.dirname(self._text) or ".")

    def getFileSystem(self, configuration: object) -> FileSystem:
        return FileSystem.get(self)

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
    def __init__(self, path: str) -> None:
        self._path, self._status, self._is_folder = os.path.abspath(path), os.stat(path), os.path.isdir(path)

    def getPath(self) -> Path:
        return Path("file:" + self._path)

    def getLen(self) -> int:
        return self._status.st_size

    def getModificationTime(self) -> int:
        return self._status.st_mtime_ns // 1_000_000

    def isDirectory(self) -> bool:
        return self._is_folder

    isDir = isDirectory

    def isFile(self) -> bool:
        return not self._is_folder


class RemoteIterator(JavaObject):
    def __init__(self, items: list[FileStatus]) -> None:
        self._items = items[::-1]

    def hasNext(self) -> bool:
        return bool(self._items)

    def next(self) -> FileStatus:
        return self._items.pop()


def _statuses(paths: list[str]) -> list[FileStatus]:
    """As Hadoop does, leaves out checksum files, and what vanishes meanwhile."""
    found = []
    for path in sorted(paths):
        try:
            if not (os.path.basename(path).startswith(".") and path.endswith(".crc")):
                found.append(FileStatus(path))
        except FileNotFoundError:
            continue
    return found


class FileSystem(JavaObject):
    @staticmethod
    def get(*arguments: object) -> FileSystem:
        if isinstance(arguments[0], URI | Path):
            local_path(arguments[0])
        return FileSystem()

    getLocal = get

    def exists(self, path: Path) -> bool:
        return os.path.exists(local_path(path))

    def isDirectory(self, path: Path) -> bool:
        return os.path.isdir(local_path(path))

    def isFile(self, path: Path) -> bool:
        return os.path.isfile(local_path(path))

    def getFileStatus(self, path: Path) -> FileStatus:
        return FileStatus(local_path(path))

    def listStatus(self, path: Path) -> list[FileStatus]:
        name = local_path(path)
        return _statuses([name] if os.path.isfile(name) else [os.path.join(name, entry) for entry in os.listdir(name)])

    def globStatus(self, pattern: Path) -> list[FileStatus]:
        return _statuses(glob.glob(local_path(pattern)))

    def listFiles(self, path: Path, recursive: bool) -> RemoteIterator:
        def files(folder: Path) -> list[FileStatus]:
            found = []
            for status in self.listStatus(folder):
                found += [status] if status.isFile() else files(status.getPath()) if recursive else []
            return found

        return RemoteIterator(files(path))

    def mkdirs(self, path: Path) -> bool:
        os.makedirs(local_path(path), exist_ok=True)
        return True

    def rename(self, source: Path, target: Path) -> bool:
        """Moves into the target if that is a folder. False, and no change, if the new name is taken."""
        if self.isDirectory(target):
            target = Path(target, source.getName())
        if self.exists(target) or not self.exists(source):
            return False
        self.mkdirs(target.getParent())
        shutil.move(local_path(source), local_path(target))
        return True

    def delete(self, path: Path, recursive: bool = True) -> bool:
        name = local_path(path)
        if not os.path.lexists(name):
            return False
        if os.path.islink(name) or not os.path.isdir(name):
            os.unlink(name)
        elif recursive:
            shutil.rmtree(name)
        else:
            os.rmdir(name)
        return True

    def close(self) -> None:
        """Nothing is open."""


class JavaContext(JavaObject):
    def __init__(self) -> None:
        self._configuration = Configuration()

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
