"""The first inputs of each fuzz target, made from the project's tests. Each C file says what its choices mean."""

import gzip
import io
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

TESTS = Path(__file__).resolve().parents[1]
sys.path.append(str(TESTS / "python"))

from parquet_values import FLAT_TYPES, FOREIGN_TYPES, NESTED_TYPES, random_table  # noqa: E402

SHARED = Path(os.environ.get("MITER_SHARED", TESTS.parents[1] / "shared"))
TYPES = FLAT_TYPES | FOREIGN_TYPES | NESTED_TYPES
ENCODINGS = ["PLAIN", "DELTA_BINARY_PACKED", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "BYTE_STREAM_SPLIT", "RLE"]


def scripts_of(path):
    """Each block of a SQL test, after the earlier statements that make what it names."""
    made = {}
    for block in re.sub(r"^# .*\n", "", path.read_text(), flags=re.MULTILINE).split("\n\n"):
        sql = block.strip().partition("\n")[2].partition("\n----")[0].replace("${TMP}", "tmp")
        words = set(re.findall(r"\w+", sql))
        yield ";\n".join([*(text for name, text in made.items() if name in words), sql])
        for statement in sql.split(";\n") if block.strip().startswith("statement") else []:
            if found := re.search(r"CREATE [A-Z ]*(?:VIEW|TABLE|DATABASE) (?:\w+\.)?(\w+)", statement):
                made[found[1]] = statement


def sql():
    examples = re.findall(r"`([^`]+)` gives", (TESTS.parent / "docs/functions.md").read_text())
    scripts = ["SELECT " + example.replace("\\|", "|") for example in examples]
    scripts += [script for path in sorted(TESTS.glob("sql/*.test")) for script in scripts_of(path)]
    return (b"\0" + script.encode() for script in scripts)


def small_tables(rows):
    for seed, (name, kind) in enumerate(TYPES.items()):
        yield random_table({name: kind}, rows, distinct=rows // (1 + seed % 4), seed=seed).select([name])
    yield random_table(TYPES, rows=3, distinct=3)


def parquet_files():
    codecs = itertools.cycle(
        ["none", "none", "snappy", "none", "lz4", "none", "zstd", "none", "gzip", "none", "brotli"]
    )
    for table, encoding, version in itertools.product(small_tables(70), [None, *ENCODINGS], ["1.0", "2.0"]):
        out = io.BytesIO()
        layout = {"data_page_size": 100, "write_batch_size": 30, "write_page_index": True, "store_schema": False}
        layout |= {"column_encoding": encoding, "use_dictionary": not encoding, "compression": next(codecs)}
        try:
            pq.write_table(table, out, data_page_version=version, store_decimal_as_integer=version > "1.0", **layout)
        except (OSError, pa.ArrowException):  # The type cannot have the encoding.
            continue
        yield out.getvalue()
    yield from (path.read_bytes() for path in sorted(SHARED.glob("parquet-testing/*.parquet")))


def parquet():
    for i, content in enumerate(parquet_files()):
        yield bytes([i % 3, i % 7, i % 5]) + content
        yield bytes([0, 192 + i % 64, i % 256]) + content


def snappy():
    for table in small_tables(300):
        for data in filter(None, table.column(0).chunk(0).buffers()):
            block = pa.compress(data, "snappy", asbytes=True)
            yield from (b"\0" + block, b"\1" + re.sub(b"(?s)^[\x80-\xff]*.", b"", block), b"\2" + data.to_pybytes())


def zstd():
    for table, level in itertools.product([*small_tables(40), *small_tables(900)], [-3, 3, 19]):
        for data in filter(None, table.column(0).chunk(0).buffers()):
            out = pa.BufferOutputStream()
            with pa.CompressedOutputStream(out, "zstd") as stream:  # A frame of several blocks, without a length.
                for start in range(0, len(data), 700 + level):
                    stream.write(data[start : start + 700 + level])
                    stream.flush()
            yield from (out.getvalue().to_pybytes(), pa.Codec("zstd", level).compress(data, asbytes=True))


def with_choices(texts):
    for (i, text), schema, bit in itertools.product(enumerate(texts), range(4), range(25)):
        yield bytes([(i + bit) % 3, schema, 0]) + (3 << bit >> 1 & 0xFFFFFF).to_bytes(3, "little") + text.encode()
    for text in texts:
        yield bytes([0, 0, 2, 3, 0, 0]) + gzip.compress(text.encode(), mtime=0)
        yield bytes([0, 0, 3, 3, 0, 0]) + pa.compress(text.encode(), "zstd", asbytes=True)
        yield bytes([0, 0, 252, 6, 0, 0]) + text.encode()
        yield bytes([0, 0, 0, 2, 0, 0]) + text.encode("utf-16")


FLAT_ROW = {"a": -12, "b": 'say "é",\nthen', "c": 1.5e-7, "d": 123456789012345678901.25, "e": "2024-02-29"}
FLAT_ROW |= {"f": "2024-01-02T03:04:05.678+01:00", "g": True, "h": 127, "i": 0.25, "j": 2**63 - 1, "k": "NaN"}
FLAT_ROW |= {"l": "1999-12-31 23:59:59", "m": "QUI="}


def csv():
    line = ",".join(json.dumps(value) if name == "b" else str(value) for name, value in FLAT_ROW.items())
    return with_choices(
        [
            ",".join(FLAT_ROW) + f"\n{line}\n{line}\n",
            '\ufeffa,b\r\n1,"x ""y""\r\nz"\r\n\r\n# note\r\n 2 , NA \r\n3\r\n4,,5',
            "A title\na;b;e;f\n1;'x||y';3 Mar 24;01/02/2024 11:00:00.500 PM +05:30~2;;;\n",
        ]
    )


def json_lines():
    nested = {
        "a": [[1, None], []],
        "b": {"a": "\U0001f600", "b": [{"a": 1e308}]},
        "c": {"k": ["2020-01-01"]},
        "d": [{}],
    }
    return with_choices(
        [
            f"{json.dumps(FLAT_ROW)}\n" * 3,
            f"{json.dumps(nested)}\n" * 2 + json.dumps([nested, {"a": None}], indent=1),
            '{a: 007, \'b\': \'\\q\t\', /* c */ c: -Infinity} // d\r\n{"a": 1.5}~~{"a": [\n{"e": "3 Mar 24"}',
        ]
    )


def arrow():
    words = pa.array(["a", None, "longer than twelve bytes", "a"])
    others = [words.dictionary_encode(), words.cast(pa.large_string()), words.cast(pa.string_view()), pa.nulls(3)]
    others += [
        pa.array([1, None], kind) for kind in (pa.duration("ms"), pa.date64(), pa.time32("s"), pa.timestamp("s"))
    ]
    others += [pa.array([[1, 2], None], kind) for kind in (pa.large_list(pa.int8()), pa.list_(pa.int16(), 2))]
    others += [pa.array([(1, 2, 3000)], pa.month_day_nano_interval()), pa.array([1], pa.decimal256(40, 2))]
    for table, rows in itertools.product([*small_tables(9), *(pa.table({"c": c}) for c in others)], [2, 9]):
        out = io.BytesIO()
        with pa.ipc.new_stream(out, table.schema) as writer:
            writer.write_table(table, rows)
        yield out.getvalue()


def connect():
    """The calls that PySpark makes for the test jobs, run on the program that MITER names."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONPATH": f"{TESTS.parent / 'python'}:{TESTS / 'python/jobs'}"}
        for job in ("dataframes", "references", "udfs"):
            command = [sys.executable, TESTS / "fuzz/record_calls.py", TESTS / f"python/jobs/{job}.py"]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        yield from (path.read_bytes() for path in sorted(Path(folder).glob("*.calls")))


SEEDS = {
    "sql": sql,
    "connect": connect,
    "arrow": arrow,
    "csv": csv,
    "json": json_lines,
    "snappy": snappy,
    "zstd": zstd,
    "parquet": parquet,
}
