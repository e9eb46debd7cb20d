"""The same tables as another tool writes them, with its defaults and a chosen codec."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.parquet as pq

from bench.workload import Query, Source, generated

ROW_GROUP_ROWS = 1 << 20  # What pyarrow's write_table makes.


def by_duckdb(source: Path, target: Path, codec: str) -> None:
    duckdb.read_parquet(str(source), hive_partitioning=False).write_parquet(str(target), compression=codec)


def by_polars(source: Path, target: Path, codec: str) -> None:
    pl.scan_parquet(source).sink_parquet(target, compression=codec)


def by_pyarrow(source: Path, target: Path, codec: str) -> None:
    file = pq.ParquetFile(source)
    with pq.ParquetWriter(target, file.schema_arrow, compression=codec) as writer:
        for batch in file.iter_batches(ROW_GROUP_ROWS):
            writer.write_batch(batch)


WRITERS: dict[str, Callable[[Path, Path, str], None]] = {
    "duckdb": by_duckdb,
    "polars": by_polars,
    "pyarrow": by_pyarrow,
}
CODECS = ("snappy", "zstd", "gzip", "lz4")


def rewritten(query: Query, data: Path, writer: str, codec: str) -> Query:
    def copy_of(source: Source) -> Source:
        def generate(folder: Path) -> None:
            for file in source.path.rglob("*.parquet") if source.path.is_dir() else [source.path]:
                target = folder / file.relative_to(source.path.parent)
                target.parent.mkdir(parents=True, exist_ok=True)
                WRITERS[writer](file, target, codec)

        if source.format != "parquet":
            return source
        place = data / f"{writer}-{codec}" / source.path.relative_to(data).with_suffix("")
        return Source(source.name, generated(place, generate) / source.path.name)

    return replace(query, sources=tuple(copy_of(source) for source in query.sources))
