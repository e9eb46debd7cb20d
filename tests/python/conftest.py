import csv
import io
import os
import signal
import subprocess
from pathlib import Path

import pytest

pytest_plugins = ["workspace"]
NULL = "\\N"
# A shell's background job ignores Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Miter:
    """The program under test, in the time zone UTC."""

    def __init__(self, path):
        self.path = path

    def run(self, *arguments, launcher=(), **options):
        options.setdefault("env", os.environ | {"TZ": "UTC"})
        command = [*launcher, self.path, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    def rows(self, sql, *arguments):
        """The rows of a script's one result, as text or None."""
        done = self.run("sql", "--format", "csv", "--null", NULL, *arguments, input=sql)
        assert done.returncode == 0, done.stderr
        rows = list(csv.reader(io.StringIO(done.stdout)))[1:]
        return [[None if cell == NULL else cell for cell in row or [""]] for row in rows]

    def error(self, sql, *arguments):
        """What a script that must fail writes to standard error."""
        done = self.run("sql", *arguments, input=sql)
        assert done.returncode == 1, done.stdout + done.stderr
        return done.stderr


@pytest.fixture(scope="session")
def miter():
    return Miter(Path(os.environ.get("MITER", "build/miter")).resolve())
