"""Runs miter against a store."""

import csv
import io
import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

MITER = str(Path(os.environ.get("MITER", "build/miter")).resolve())


def start(store, sql, *flags, env=None):
    """With `env`, that alone says how to reach the store. In the SQL, $/ stands for the store's folder."""
    command = [MITER, "sql", "--format", "csv", *([] if env else store.conf), *flags]
    command += ["-e", sql.replace("$/", store.url(""))]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, env=env or store.bare_env)


def finish(process):
    try:
        return tuple(text.decode() for text in process.communicate(timeout=240))
    finally:
        process.kill()


def rows_of(process):
    out, err = finish(process)
    assert process.returncode == 0, err
    return [tuple(row) for row in csv.reader(io.StringIO(out, newline=""))][1:]


def rows(store, sql, *flags, **options):
    return rows_of(start(store, sql, *flags, **options))


def error(store, sql, *flags, **options):
    process = start(store, sql, *flags, **options)
    out, err = finish(process)
    assert process.returncode == 1, out + err
    return err


def conf(**settings):
    return [f"--conf=miter.storage.{key}={value}" for key, value in settings.items()]


def parquet(options=None, **columns):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out, **(options or {}))
    return out.getvalue()


def texts(*values):
    return tuple(map(str, values))
