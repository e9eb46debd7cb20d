"""Seeded tables, and their Parquet files in many layouts."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

SMALL_ROWS = [9, 0, 1, 4, 6, 9, 14, 14, 23]
LARGE_ROWS = [700, 0, 40, 3000, 4096, 5000, 9000, 20_000, 70_000]
LONG_TEXT = "a string too long to lie inline"
DAYS = [datetime.date(*day) for day in [(2020, 2, 29), (2020, 3, 1), (2021, 1, 1), (1969, 12, 31), (1999, 12, 31)]]
TIMES = [datetime.datetime.combine(day, datetime.time()) for day in DAYS[:3]] + [
    datetime.datetime(2020, 2, 29, 23, 59, 59, 999999),
    datetime.datetime(1969, 12, 31, 12, 30, 0, 500000),
]


def decimals(text):
    return [Decimal(word) for word in text.split()]


def later(start, step):
    return lambda n: start + n * step


# Each column's kind, its type, a few values that repeat and match, and its nth further value for large tables.
# Doubles are multiples of a quarter, so that their sums are exact in any order.
COLUMNS = {
    "i": ("int", pa.int32(), [0, 1, 2, 3, 4, -1], lambda n: n - 50),
    "j": ("int", pa.int8(), [1, 2, 3], lambda n: n % 200 - 100),
    "h": ("int", pa.int16(), [0, 2, 3, 300, -2], lambda n: n * 7 % 30000),
    "l": ("int", pa.int64(), [0, 1, 2, 3, 5_000_000_000], lambda n: n * 100_003),
    "x": ("long", pa.int64(), [0, 1, -1, 2**63 - 1, -(2**63), 2**31, -(2**31)], lambda n: (n - 99) << 44),
    "m": ("decimal", pa.decimal128(7, 1), decimals("0 1 1.5 2 -1"), lambda n: Decimal(n - 20) / 2),
    "n": ("decimal", pa.decimal128(15, 2), decimals("0 1 1.25 -0.5 99999999.99"), lambda n: Decimal(n) / 100),
    "w": ("huge", pa.decimal128(30, 3), decimals("0 1 1.5 -1e24 1e24 9223372036854775.808"), lambda n: Decimal(n**4)),
    "d": ("double", pa.float64(), [0.0, -0.0, 1.0, 1.5, 2.0, np.nan, np.inf, -np.inf], lambda n: n / 4 - 9),
    "e": ("double", pa.float32(), [0.0, -0.0, 1.0, 1.5, -2.25, np.nan], lambda n: n / 2),
    "s": ("string", pa.string(), ["a", "b", "A", "", LONG_TEXT, LONG_TEXT + "!"], lambda n: f"a{n}"),
    "t": ("string", pa.string(), ["a", "ab", " b ", "é√", "twelve bytes", "1"], lambda n: f"{n * 7919} {LONG_TEXT}"),
    "y": ("binary", pa.binary(), [b"a", b"", b"a\0", b"\xff\x01", LONG_TEXT.encode()], lambda n: b"\0%d" % n),
    "b": ("bool", pa.bool_(), [True, False], lambda n: n % 3 == 0),
    "dt": ("date", pa.date32(), DAYS, later(DAYS[4], datetime.timedelta(1))),
    "ts": ("timestamp", pa.timestamp("us", "UTC"), TIMES, later(TIMES[0], datetime.timedelta(seconds=1000.25))),
    "nt": ("timestamp", pa.timestamp("us"), TIMES, later(TIMES[4], datetime.timedelta(hours=7))),
    "a": ("array", pa.list_(pa.int64()), [[], [1], [1, 2], [None], [2, None, 2]], lambda n: [n, n % 3][: n % 3]),
    "ws": ("words", pa.list_(pa.string()), [[], ["a"], ["a", "b"], ["b", LONG_TEXT]], lambda n: [f"a{n}"] * (n % 4)),
    "st": (
        "struct",
        pa.struct([("p", pa.int64()), ("q", pa.string())]),
        [(1, "a"), (1, None), (None, None), (2, LONG_TEXT)],
        lambda n: (n % 50, f"a{n}"),
    ),
    "mp": (
        "map",
        pa.map_(pa.string(), pa.int64()),
        [[], [("a", 1)], [("b", 2), ("a", None)], [(LONG_TEXT, 3), ("b", 1)]],
        lambda n: [("a", n)],
    ),
}
# What large tables are joined on. A value of a `key` or `name` has few rows, and one of a `ref` can have most of them.
KEYS = {"id": "key", "k": "key", "u": "name", "f": "ref", "v": "name_ref"}
POOL_VALUES = 20_000


def with_nulls(chance, values, picks, shares):
    return values.take(pa.array(picks, pa.int64(), mask=chance.random(len(picks)) < chance.choice(shares)))


def spread(chance, rows, count):
    """Numbers below a count: even, skewed, sorted or in runs."""
    picks = chance.integers(count, size=rows)
    shape = chance.integers(6)
    if shape == 0:
        return (chance.zipf(1.5, rows) - 1) % count
    if shape == 1:
        return np.sort(picks)
    return np.repeat(picks, 37)[:rows] if shape == 2 and rows > 500 else picks


def key_columns(chance, rows, stride, prefix):
    span = max(rows, 4)
    numbers = np.arange(span + span // 2)
    keys = pa.array((numbers - 2) * stride, pa.int64() if stride > 1000 or chance.random() < 0.5 else pa.int32())
    names = pa.array([f"{prefix}{number:06}" for number in numbers])
    ids = np.arange(rows) if chance.random() < 0.6 else chance.permutation(rows)
    few = chance.integers(span // chance.choice([1, 3]), size=rows)
    few = np.sort(few) if chance.random() < 0.5 else few
    many = spread(chance, rows, len(numbers) // chance.choice([1, 1, 5]))
    shares = [0, 0, 0.05, 0.5]
    return {
        "id": with_nulls(chance, keys, ids, [0]),
        "k": with_nulls(chance, keys, few, shares),
        "u": with_nulls(chance, names, ids if chance.random() < 0.5 else few, shares),
        "f": with_nulls(chance, keys, many, shares),
        "v": with_nulls(chance, names, many, shares),
    }


def make_tables(seed, large):
    chance = np.random.default_rng(seed)
    stride = chance.choice([1, 1, 1, 3, 997, 100_003] if large else [1])
    prefix = chance.choice(["", "customer number "])
    pools = {
        name: pa.array(few + [nth(n) for n in range(POOL_VALUES * large)], arrow_type)
        for name, (_, arrow_type, few, nth) in COLUMNS.items()
    }
    tables = {}
    for number, rows in enumerate(LARGE_ROWS if large else SMALL_ROWS):
        columns = key_columns(chance, rows, stride, prefix)
        for name, pool in pools.items():
            count = min(len(pool), len(COLUMNS[name][2]) + chance.choice([0, 0, 30, 1000, POOL_VALUES]))
            columns[name] = with_nulls(chance, pool, spread(chance, rows, count), [0, 0, 0, 0.2, 0.2, 0.2, 0.2, 0.9])
        tables[f"t{number}"] = pa.table(columns)
    return tables


def encodings_for(arrow_type):
    if pa.types.is_integer(arrow_type) or pa.types.is_temporal(arrow_type):
        return ["PLAIN", "DELTA_BINARY_PACKED"]
    if pa.types.is_floating(arrow_type):
        return ["PLAIN", "BYTE_STREAM_SPLIT"]
    if arrow_type in (pa.string(), pa.binary()):
        return ["PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"]
    return ["PLAIN"]


def write_file(chance, table, path):
    flat = [field for field in table.schema if not pa.types.is_nested(field.type)]
    share = chance.choice([0, 0.4, 1])
    encodings = {field.name: str(chance.choice(encodings_for(field.type))) for field in flat if chance.random() < share}
    pq.write_table(
        table,
        path,
        row_group_size=max(3, len(table) // chance.choice([1, 2, 5])),
        use_dictionary=[field.name for field in flat if field.name not in encodings] if encodings else True,
        column_encoding=encodings or None,
        dictionary_pagesize_limit=chance.choice([2000, 1 << 20]),
        data_page_size=chance.choice([500, 20_000, 1 << 20]),
        data_page_version=chance.choice(["1.0", "2.0"]),
        compression=str(chance.choice(["snappy", "snappy", "zstd", "none"])),
        write_statistics=bool(chance.random() < 0.85),
        write_page_index=bool(chance.random() < 0.5),
        store_decimal_as_integer=bool(chance.random() < 0.6),
        store_schema=False,
    )


def partitions(chance, table):
    """The table whole, or by the folders of its column `j`."""
    values = table["j"].unique().to_pylist()
    if chance.random() < 0.75 or not 1 < len(values) < 40:
        return {"": table}
    return {
        f"j={'__HIVE_DEFAULT_PARTITION__' if value is None else value}": table.filter(
            pc.field("j").is_null() if value is None else pc.field("j") == value
        ).drop_columns("j")
        for value in values
    }


def write_tables(seed, tables, folder):
    """Returns the statements that make their views."""
    chance = np.random.default_rng(seed)
    views = ""
    for name, table in tables.items():
        for path, part in partitions(chance, table).items():
            (folder / name / path).mkdir(parents=True, exist_ok=True)
            files = chance.choice([1, 1, 2, 3]) if len(part) > 3 else 1
            rows = -(-len(part) // files)
            for file in range(files):
                write_file(chance, part.slice(file * rows, rows), folder / name / path / f"{file}.parquet")
        views += f"CREATE TEMP VIEW {name} USING parquet OPTIONS (path '{folder / name}');\n"
    return views
