"""What a benchmark is made of."""

import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    """A table: a file, or a folder of Hive-style partitions."""

    name: str
    path: Path

    @property
    def format(self) -> str:
        return self.path.suffix[1:] if self.path.suffix in (".csv", ".json") else "parquet"


@dataclass(frozen=True)
class Output:
    """Where a query's rows are written, and the query over the table `written` that stands for its answer."""

    check: str
    partition_by: str | None = None


@dataclass(frozen=True)
class Query:
    name: str
    sql: str
    sources: tuple[Source, ...]
    memory_mb: int | None = None
    output: Output | None = None
    duckdb_sql: str | None = None  # Where DuckDB spells the query another way.


def sources_in(sql: str, sources: list[Source]) -> tuple[Source, ...]:
    return tuple(source for source in sources if re.search(rf"\b{source.name}\b", sql))


def generated(folder: Path, generate: Callable[[Path], None]) -> Path:
    """Fills the folder unless it exists. An interrupted run leaves nothing under its name."""
    if not folder.exists():
        print(f"Generating {folder}", file=sys.stderr)
        draft = folder.with_name(folder.name + ".partial")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        generate(draft)
        draft.rename(folder)
    return folder
