"""Seeded Arrow tables, and one plain form in which miter's rows and pyarrow's can be compared."""

import json
import math
import random
import struct
from decimal import Context, Decimal

import numpy as np
import pyarrow as pa

FLAT_TYPES = {
    "bool": pa.bool_(),
    "i8": pa.int8(),
    "i16": pa.int16(),
    "i32": pa.int32(),
    "i64": pa.int64(),
    "f32": pa.float32(),
    "f64": pa.float64(),
    "d5": pa.decimal128(5, 2),
    "d15": pa.decimal128(15, 2),
    "d18": pa.decimal128(18, 0),
    "d24": pa.decimal128(24, 4),
    "d38": pa.decimal128(38, 10),
    "text": pa.string(),
    "bytes": pa.binary(),
    "day": pa.date32(),
    "instant": pa.timestamp("us", "UTC"),
    "wall": pa.timestamp("us"),
}
# Types that Spark lacks, which miter reads as the nearest that it has.
FOREIGN_TYPES = {
    "u8": pa.uint8(),
    "u16": pa.uint16(),
    "u32": pa.uint32(),
    "u64": pa.uint64(),
    "fixed": pa.binary(20),
    "millis": pa.timestamp("ms", "UTC"),
    "nanos": pa.timestamp("ns"),
}
PAIR = pa.struct([("a", pa.int32()), ("b", pa.string())])
NESTED_TYPES = {
    "ints": pa.list_(pa.int64()),
    "grid": pa.list_(pa.list_(pa.string())),
    "pair": PAIR,
    "pairs": pa.list_(PAIR),
    "lookup": pa.map_(pa.string(), pa.list_(pa.decimal128(24, 4))),
    "deep": pa.struct([("inner", pa.struct([("xs", pa.list_(pa.bool_())), ("y", pa.float64())])), ("z", pa.date32())]),
}


def random_integer(rng, bits, signed):
    """Small values as often as large ones, and now and then the extremes."""
    magnitude = bits - signed
    value = (1 << magnitude) - 1 if rng.random() < 0.02 else rng.getrandbits(rng.randint(1, magnitude))
    return -value - 1 if signed and rng.random() < 0.5 else value


def random_flat(rng, kind):
    if pa.types.is_boolean(kind):
        return rng.random() < 0.5
    if pa.types.is_integer(kind):
        return random_integer(rng, kind.bit_width, pa.types.is_signed_integer(kind))
    if pa.types.is_floating(kind):
        return rng.choice([math.nan, math.inf, -0.0, 0.0]) if rng.random() < 0.01 else rng.uniform(-1e6, 1e6)
    if pa.types.is_decimal(kind):
        limit = 10 ** rng.randint(1, kind.precision)
        return Decimal(rng.randrange(1 - limit, limit)).scaleb(-kind.scale, Context(prec=38))
    if pa.types.is_string(kind):
        return "".join(rng.choices("aab é漢", k=rng.choice([0, 1, 4, 11, 12, 13, 30, 90])))
    if pa.types.is_date(kind):
        return rng.randrange(-700_000, 2_900_000)
    if pa.types.is_timestamp(kind):
        return rng.randrange(-(10**9), 4 * 10**9) * {"ms": 10**3, "us": 10**6, "ns": 10**9}[kind.unit] + rng.randrange(
            999
        )
    return rng.randbytes(kind.byte_width if pa.types.is_fixed_size_binary(kind) else rng.randrange(30))


def random_value(rng, kind, null_share):
    if rng.random() < null_share:
        return None
    if pa.types.is_struct(kind):
        return {field.name: random_value(rng, field.type, null_share) for field in kind}
    if pa.types.is_map(kind):
        return [(f"key {i}", random_value(rng, kind.item_type, null_share)) for i in range(rng.randrange(3))]
    if pa.types.is_list(kind):
        return [random_value(rng, kind.value_type, null_share) for _ in range(rng.choice([0, 1, 1, 2, 5]))]
    return random_flat(rng, kind)


def random_table(types, rows, distinct, null_share=0.2, seed=0):
    """A column `id` that counts the rows, then one per type. The first third is in runs, as sorted data is."""
    rng = random.Random(seed)
    columns = {"id": pa.array(range(rows), pa.int64())}
    for name, kind in types.items():
        pool = pa.array([random_value(rng, kind, null_share) for _ in range(distinct)], kind)
        picks = np.random.default_rng(rng.getrandbits(32)).integers(distinct, size=rows)
        picks[: rows // 3].sort()
        columns[name] = pool.take(picks)
    return pa.table(columns)


def counting_type(kind):
    """The type with dates and timestamps as plain integers, since Python's own hold too few years."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(counting_type(field.type)) for field in kind])
    if pa.types.is_timestamp(kind):
        return pa.int64()
    return pa.int32() if pa.types.is_date(kind) else kind


def from_arrow(value, kind):
    if value is None:
        return None
    if pa.types.is_struct(kind):
        return [from_arrow(value[field.name], field.type) for field in kind]
    if pa.types.is_map(kind):
        return [(str(key), from_arrow(item, kind.item_type)) for key, item in value]
    if pa.types.is_list(kind):
        return [from_arrow(item, kind.value_type) for item in value]
    if pa.types.is_timestamp(kind):
        return value * 10**6 // {"ms": 10**3, "us": 10**6, "ns": 10**9}[kind.unit]
    if pa.types.is_floating(kind):
        return repr(float(value))
    return value.hex().upper() if isinstance(value, bytes) else value


def from_json(value, kind):
    """Objects have been parsed as lists of pairs."""
    if value is None:
        return None
    if pa.types.is_struct(kind):
        return [from_json(item, field.type) for (_, item), field in zip(value, kind, strict=True)]
    if pa.types.is_map(kind):
        return [(key, from_json(item, kind.item_type)) for key, item in value]
    if pa.types.is_list(kind):
        return [from_json(item, kind.value_type) for item in value]
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return int(np.datetime64(value.lstrip("+"), "D" if pa.types.is_date(kind) else "us").astype(np.int64))
    if pa.types.is_floating(kind):
        return repr(float(value) if kind.bit_width == 64 else struct.unpack("f", struct.pack("f", float(value)))[0])
    return Decimal(value) if pa.types.is_decimal(kind) else value


def arrow_columns(table):
    return {
        field.name: [from_arrow(value, field.type) for value in column.cast(counting_type(field.type)).to_pylist()]
        for field, column in zip(table.schema, table.columns, strict=True)
    }


def miter_columns(miter, schema, source, *arguments, before="", **options):
    """The schema's columns of `SELECT ... FROM source`."""
    is_binary = [pa.types.is_binary(kind) or pa.types.is_fixed_size_binary(kind) for kind in schema.types]
    items = [f"hex(`{name}`)" if binary else f"`{name}`" for name, binary in zip(schema.names, is_binary, strict=True)]
    sql = f"{before} SELECT {', '.join(items)} FROM {source}"
    done = miter.run("sql", "--format", "json", *arguments, input=sql, **options)
    assert done.returncode == 0, done.stderr
    rows = [json.loads(line, parse_float=str, object_pairs_hook=list) for line in done.stdout.split("\n") if line]
    return {field.name: [from_json(row[i][1], field.type) for row in rows] for i, field in enumerate(schema)}


def assert_same_columns(actual, expected):
    """Names the first difference, which is far quicker than pytest's comparison of long lists."""
    assert list(actual) == list(expected)
    for name, values in expected.items():
        assert len(actual[name]) == len(values), name
        if actual[name] != values:
            row = next(i for i, value in enumerate(values) if actual[name][i] != value)
            raise AssertionError(f"{name}, row {row}: {actual[name][row]!r} is not {values[row]!r}")


def assert_reads_as(miter, path, table, *arguments, where="", **options):
    actual = miter_columns(miter, table.schema, f"parquet.`{path}` {where}", *arguments, **options)
    assert_same_columns(actual, arrow_columns(table))
