"""libmiter as it is installed: from C through pkg-config, and its streams as pyarrow reads them."""

import ctypes
import datetime
import errno
import os
import re
import subprocess
import threading
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest


class Error(ctypes.Structure):
    _fields_ = [("error_class", ctypes.c_char * 96), ("message", ctypes.c_char * 2048)]


class Session:
    def __init__(self, library):
        self.library = library
        library.miter_open.restype = ctypes.c_void_p
        self.handle = ctypes.c_void_p(library.miter_open())

    def stream(self, sql):
        stream, error = (ctypes.c_void_p * 5)(), Error()
        status = self.library.miter_sql(self.handle, sql.encode(), stream, ctypes.byref(error))
        if status:
            raise OSError(status, error.error_class.decode())
        return pa.RecordBatchReader._import_from_c(ctypes.addressof(stream))

    def table(self, sql):
        table = self.stream(sql).read_all()
        table.validate(full=True)
        return table


@pytest.fixture(scope="module")
def prefix(miter, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", miter.path.parent, "--prefix", prefix], check=True, capture_output=True)
    return prefix


@pytest.fixture
def session(prefix):
    session = Session(ctypes.CDLL(next(prefix.rglob("libmiter.so"))))
    yield session
    session.library.miter_close(session.handle)


def test_the_manual_example_builds_and_runs(prefix, tmp_path):
    (tmp_path / "main.c").write_text(re.search(r"```c\n(.*?)```", Path("docs/c-api.md").read_text(), re.DOTALL)[1])
    package = next(prefix.rglob("miter.pc"))
    environment = os.environ | {"PKG_CONFIG_PATH": str(package.parent), "LD_LIBRARY_PATH": str(package.parent.parent)}
    command = "cc -Wall -Werror main.c $(pkg-config --cflags --libs miter) && ./a.out"
    assert subprocess.check_output(command, shell=True, cwd=tmp_path, env=environment, text=True) == "0\n1\n4\n"


def test_every_type(session):
    values = {
        "true": True,
        "1Y": 1,
        "2S": 2,
        "3": 3,
        "4L": 4,
        "1.5F": 1.5,
        "2.5D": 2.5,
        "-1.50": Decimal("-1.50"),
        "123456789012345678901234.5": Decimal("123456789012345678901234.5"),
        "'more than twelve bytes'": "more than twelve bytes",
        "X'00FF'": b"\0\xff",
        "DATE'1969-12-31'": datetime.date(1969, 12, 31),
        "TIMESTAMP'2024-01-02 03:04:05Z'": datetime.datetime(2024, 1, 2, 3, 4, 5, tzinfo=datetime.timezone.utc),
        "TIMESTAMP_NTZ'2024-01-02 03:04:05'": datetime.datetime(2024, 1, 2, 3, 4, 5),
        "INTERVAL 36 HOURS": datetime.timedelta(hours=36),
        "array(array(1), NULL)": [[1], None],
        "map('k', 1)": [("k", 1)],
        "named_struct('a', 'x')": {"a": "x"},
        "NULL": None,
    }
    table = session.table("SELECT " + ", ".join(f"if(id % 3 = 1, NULL, {sql})" for sql in values) + " FROM range(20)")
    for column, value in zip(table.columns, values.values(), strict=True):
        assert column.to_pylist() == [None if i % 3 == 1 else value for i in range(20)]


def test_results_outlive_their_session(session):
    other = Session(session.library)
    stream = other.stream("CREATE TEMP VIEW v AS SELECT id, string(id) AS s FROM range(50000); SELECT * FROM v")
    other.library.miter_close(other.handle)
    table = stream.read_all()
    stream.close()
    assert table["s"].to_pylist() == [str(i) for i in range(50000)]


def test_errors_leave_the_session_usable(session):
    with pytest.raises(OSError, match="DIVIDE_BY_ZERO"):
        session.table("SELECT 1 / 0")
    assert session.library.miter_set(session.handle, b"spark.sql.ansi.enabled", b"maybe", None) == errno.EINVAL
    assert session.library.miter_set(session.handle, b"spark.sql.ansi.enabled", b"false", None) == 0
    assert session.table("SELECT 1 / 0 AS a").to_pylist() == [{"a": None}]
    assert session.table("RESET").num_columns == 0


def test_cancel(session):
    done = threading.Event()

    def cancel_until_done():
        while not done.wait(0.05):
            session.library.miter_cancel(session.handle)

    canceller = threading.Thread(target=cancel_until_done)
    canceller.start()
    try:
        with pytest.raises(OSError, match="OPERATION_CANCELED") as raised:
            session.table("SELECT max(id % 7) FROM range(1000000000000000)")
    finally:
        done.set()
        canceller.join()
    assert raised.value.errno == errno.ECANCELED
    assert session.table("SELECT 1 AS a").to_pylist() == [{"a": 1}]
