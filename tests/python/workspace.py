"""Runs the miter binary in a folder of its own, for the tests of files and tables."""

import csv
import io
import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

MITER = str(Path(os.environ.get("MITER", "build/miter")).resolve())
NULL = "<null>"
csv.field_size_limit(1 << 30)


class Workspace:
    def __init__(self, folder):
        self.folder = folder

    def __truediv__(self, name):
        return self.folder / name

    def command(self, sql, *flags):
        zone = "spark.sql.session.timeZone=UTC"
        return [MITER, "sql", "--format", "csv", "--null", NULL, "--conf", zone, *flags, "-e", sql]

    def start(self, sql, *flags, launcher=(), **options):
        """`launcher` is a command, such as prlimit, that runs miter. Running Python between fork and exec is no way
        to set limits: gRPC's fork handlers restart its threads in the child, which can then abort."""
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [*launcher, *self.command(sql, *flags)], cwd=self.folder, stdout=pipe, stderr=pipe, **options
        )

    def text(self, sql, *flags, **options):
        process = self.start(sql, *flags, **options)
        out, err = process.communicate()
        assert process.returncode == 0, err.decode()
        return out.decode()

    def table(self, sql, *flags, **options):
        """The header and the rows, as tuples of text and None."""
        lines = csv.reader(io.StringIO(self.text(sql, *flags, **options), newline=""))
        return [tuple(None if value == NULL else value for value in line) for line in lines]

    def rows(self, sql, *flags, **options):
        return self.table(sql, *flags, **options)[1:]

    def types(self, relation, setup=""):
        return {name: kind for name, kind, _ in self.rows(f"{setup}DESCRIBE SELECT * FROM {relation}")}

    def error(self, sql, *flags):
        process = self.start(sql, *flags)
        _, err = process.communicate()
        assert process.returncode == 1, err
        return err.decode()

    def write(self, name, content):
        path = self / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def parquet(self, name, **columns):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), self / name)


@pytest.fixture
def space(tmp_path):
    return Workspace(tmp_path)


def view(format_name, path, schema="", **options):
    """The statement that makes `t` a view of some files."""
    escaped = {key: str(value).replace("\\", "\\\\").replace("'", "\\'") for key, value in options.items()}
    given = "".join(f", {key} '{value}'" for key, value in escaped.items())
    return f"CREATE TEMP VIEW t {schema and f'({schema})'} USING {format_name} OPTIONS (path '{path}'{given});"
