"""Text files as the partitions of an RDD."""

import bz2
import gzip
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from miter.storage import Status, Storage, absolute, is_remote

SPLIT_BYTES = 32 << 20
BLOCK_BYTES = 1 << 20
DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}


def list_files(storage: Storage, names: str) -> list[Status]:
    """Files, folders and globs, separated by commas. Names that start with _ or . are hidden."""
    files = []
    for name in map(absolute, names.split(",")):
        matches = storage.glob(name)
        if not matches:
            raise FileNotFoundError(f"Input path does not exist: {name}")
        for match in matches:
            inside = storage.children(match.path) if match.is_folder else [match]
            files += [file for file in inside if file.path == name or os.path.basename(file.path)[0] not in "_."]
    for file in files:
        if file.is_folder:
            raise IsADirectoryError(f"Not a file: {file.path}")
    return files


def read_whole(storage: Storage, file: Status) -> bytes:
    with storage.open(file) as opened:
        return opened.read()


def copy(storage: Storage, source: Status, target: Path) -> None:
    """A file or a folder, to a local path."""
    if source.is_folder:
        target.mkdir(exist_ok=True)
        for child in storage.children(source.path):
            copy(storage, child, target / os.path.basename(child.path))
    elif is_remote(source.path):
        with storage.open(source) as opened, open(target, "wb") as made:
            shutil.copyfileobj(opened, made)
    else:
        shutil.copy(source.path, target)


@dataclass
class Split:
    """The lines that start from `start` to before `end`; or, without an end, all of a compressed file."""

    storage: Storage
    file: Status
    start: int = 0
    end: int | None = None

    def lines(self) -> Iterator[bytes]:
        decompress = DECOMPRESSORS.get(os.path.splitext(self.file.path)[1], nullcontext)
        with self.storage.open(self.file) as stored, decompress(stored) as file:
            if self.start:
                file.seek(self.start - 1)
                file.readline()
            while self.end is None or file.tell() < self.end:
                is_first = file.tell() == 0
                block = file.read(BLOCK_BYTES if self.end is None else min(BLOCK_BYTES, self.end - file.tell()))
                if not block:
                    return
                if not block.endswith(b"\n"):
                    block += file.readline()
                yield from (block.removeprefix(b"\xef\xbb\xbf") if is_first else block).splitlines()


def make_splits(storage: Storage, names: str, least_count: int) -> list[Split]:
    files = list_files(storage, names)
    step = max(min(SPLIT_BYTES, -(-sum(file.size for file in files) // least_count)), 1)
    splits = []
    for file in files:
        if os.path.splitext(file.path)[1] in DECOMPRESSORS:
            splits.append(Split(storage, file))
        else:
            splits += [Split(storage, file, start, min(start + step, file.size)) for start in range(0, file.size, step)]
    return splits
