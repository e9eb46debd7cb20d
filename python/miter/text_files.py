"""Text files as the partitions of an RDD."""

import bz2
import glob
import gzip
import os
from collections.abc import Iterator
from dataclasses import dataclass

from miter.hadoop import local_path

SPLIT_BYTES = 32 << 20
BLOCK_BYTES = 1 << 20
DECOMPRESSORS = {".gz": gzip.open, ".bz2": bz2.open}


def list_files(names: str) -> list[str]:
    """Files, folders and globs, separated by commas. Names that start with _ or . are hidden."""
    files = []
    for name in map(local_path, names.split(",")):
        matches = [name] if os.path.exists(name) else sorted(glob.glob(name))
        if not matches:
            raise FileNotFoundError(f"Input path does not exist: {name}")
        for match in matches:
            inside = sorted(glob.glob(os.path.join(glob.escape(match), "*"))) if os.path.isdir(match) else [match]
            files += [os.path.abspath(path) for path in inside if path == name or os.path.basename(path)[0] not in "_."]
    return files


@dataclass
class Split:
    """The lines that start from `start` to before `end`; or, without an end, all of a compressed file."""

    path: str
    start: int = 0
    end: int | None = None

    def lines(self) -> Iterator[bytes]:
        with DECOMPRESSORS.get(os.path.splitext(self.path)[1], open)(self.path, "rb") as file:  # type: ignore[operator]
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


def make_splits(names: str, least_count: int) -> list[Split]:
    paths = list_files(names)
    sizes = {path: os.path.getsize(path) for path in paths}
    step = max(min(SPLIT_BYTES, -(-sum(sizes.values()) // least_count)), 1)
    splits = []
    for path in paths:
        if os.path.splitext(path)[1] in DECOMPRESSORS:
            splits.append(Split(path))
        else:
            splits += [Split(path, start, min(start + step, sizes[path])) for start in range(0, sizes[path], step)]
    return splits
