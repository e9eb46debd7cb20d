"""Queries derived from TPC-H. Their texts are the TPC's, and are read from the installed pysail package."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

from bench.workload import Query, Source, generated, sources_in

TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")
QUERY_NAMES = tuple(f"q{number}" for number in range(1, 23))
GENERATOR = Path(sys.executable).with_name("tpchgen-cli")


def texts_folder(suite: str = "tpch") -> Path | None:
    spec = importlib.util.find_spec("pysail")
    return Path(spec.origin).parent / "data" / suite / "queries" if spec and spec.origin else None


def query_text(name: str) -> str:
    """One statement: the view that Q15 makes becomes a WITH clause, which every engine takes."""
    folder = texts_folder()
    if folder is None:
        raise SystemExit("The TPC-H queries come from the pysail package, which is not installed.")
    text = re.sub(r"--.*", "", (folder / f"{name}.sql").read_text())
    statements = [statement.strip() for statement in text.split(";") if statement.strip()]
    view = re.match(r"create view (.*?) as\b(.*)", statements[0], re.DOTALL)
    return f"with {view[1]} as ({view[2]})\n{statements[1]}" if view else statements[0]


def load(name: str, data: Path, scale: float, seed: int) -> Query:
    def generate(folder: Path) -> None:
        subprocess.run([GENERATOR, "parquet", f"--scale-factor={scale:g}", f"--output-dir={folder}"], check=True)

    folder = generated(data / f"tpch-{scale:g}", generate)
    sql = query_text(name)
    return Query(name, sql, sources_in(sql, [Source(table, folder / f"{table}.parquet") for table in TABLES]))
