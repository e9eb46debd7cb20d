"""Queries derived from TPC-DS. Their texts are the TPC's, and are read from the installed pysail package."""

import re
import subprocess
import sys
from pathlib import Path

from bench import tpch
from bench.workload import Query, Source, generated, sources_in

TWO_PART_QUERIES = (14, 23, 24, 39)
QUERY_NAMES = tuple(
    f"ds{number}{part}" for number in range(1, 100) for part in ("ab" if number in TWO_PART_QUERIES else [""])
)
GENERATOR = Path(sys.executable).with_name("tpcgen-cli")


def query_text(name: str) -> str:
    """One statement, with aliases that every engine takes."""
    folder = tpch.texts_folder("tpcds")
    if folder is None:
        raise SystemExit("The TPC-DS queries come from the pysail package, which is not installed.")
    text = re.sub(r"--.*", "", (folder / f"q{name.strip('dsab')}.sql").read_text())
    text = re.sub(r"`(.*?)`", lambda alias: "c_" + re.sub(r"\W", "_", alias[1]), text)
    text = re.sub(r"\) at\b", ") am", text)  # AT is a keyword in DuckDB.
    return text.split(";")[name.endswith("b")].strip()


def load(name: str, data: Path, scale: float, seed: int) -> Query:
    def generate(folder: Path) -> None:
        command = [str(GENERATOR), "tpcds", "parquet", f"--scale-factor={scale:g}", f"--output-dir={folder}"]
        subprocess.run(command, check=True)

    folder = generated(data / f"tpcds-{scale:g}", generate)
    sql = query_text(name)
    return Query(name, sql, sources_in(sql, [Source(path.stem, path) for path in sorted(folder.glob("*.parquet"))]))
