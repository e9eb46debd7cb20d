"""The expressions of each kind, as Spark's SQL and, after a `|` between spaces, as DuckDB's where that differs.

`{int}` and `{int2}` stand for two values of a kind. No form can fail or has an answer that SQL leaves open, so any
error or difference is a fault. Sums of `int`, `decimal` and `double` are exact; `long` and `huge` hold the extremes.
"""

import re

MARK = re.compile("\x01([^\x02]*)\x02([^\x03]*)\x03")


def in_dialect(sql, engine):
    return MARK.sub(r"\1" if engine == "spark" else r"\2", sql)


def either(spark, duckdb):
    """Text that `in_dialect` later resolves."""
    return f"\x01{in_dialect(spark, 'spark')}\x02{in_dialect(duckdb, 'duckdb')}\x03"


def fill(form, values):
    spellings = [spelling.format_map(values) for spelling in form.split(" | ")]
    return either(*spellings) if len(spellings) > 1 else spellings[0]


LITERALS = {
    "int": ["1", "0", "2", "3", "-1", "300", "5000000000"],
    "long": ["CAST(0 AS BIGINT)", "2147483648", "9223372036854775807", "-9223372036854775807"],
    "decimal": ["1.0", "1.5", "1.25", "-0.5", "20.75"],
    "huge": ["1.500", "9223372036854775.808", "1000000000000000000000000.000"],
    "double": [f"CAST('{text}' AS DOUBLE)" for text in ("1.5", "0", "-0.0", "NaN", "Infinity", "100")],
    "string": ["'a'", "'b'", "'B'", "''", "'a5'", "'a string too long to lie inline'"],
    "binary": ["unhex('61')", "unhex('')", "unhex('FF01')"],
    "bool": ["true", "false"],
    "date": ["DATE '2020-02-29'", "DATE '2020-03-01'", "DATE '1970-01-01'"],
    "timestamp": ["TIMESTAMP '2020-03-01 00:00:00'", "TIMESTAMP '1969-12-31 12:30:00.5'"],
    "array": ["array(1L) | [1::BIGINT]", "array(1L, 2L) | [1::BIGINT, 2]"],
    "words": ["array('a') | ['a']", "array('a', 'b') | ['a', 'b']"],
    "struct": ["named_struct('p', 1L, 'q', 'a') | struct_pack(p := 1::BIGINT, q := 'a')"],
    "map": ["map('a', 1L) | map(['a'], [1::BIGINT])"],
    "key": ["1", "3", "600", "2991", "15000"],
    "name": ["'000003'", "'000600'", "'customer number 002000'"],
}
LITERALS |= {"ref": LITERALS["key"], "name_ref": LITERALS["name"]}

FUNCTIONS = {
    "int": [
        "({int} + 1) | (CAST({int} AS BIGINT) + 1)",
        "(CAST({int} AS BIGINT) - {int2})",
        "(CAST({int} AS BIGINT) + {int2})",
        "({int} % 1000 * ({int2} % 7)) | (CAST({int} AS BIGINT) % 1000 * ({int2} % 7))",
        "({int} % 3)",
        "({long} % 5)",
        "({ref} % 4)",
        "(- {int})",
        "abs({int})",
        "({int} & 6)",
        "CASE WHEN {int2} <> 0 THEN {int} div {int2} END | CASE WHEN {int2} <> 0 THEN {int} // {int2} END",
        "CAST({bool} AS INT)",
        "CAST(floor({decimal}) AS BIGINT)",
        "length({string})",
        "instr({string}, 'b')",
        "octet_length({binary})",
        "year({date})",
        "month({date})",
        "dayofweek({date}) | (dayofweek({date}) + 1)",
        "datediff({date}, {date2}) | ({date} - {date2})",
        "hour({timestamp})",
        "size({array}) | len({array})",
        "size({map}) | CAST(cardinality({map}) AS INT)",
        "get({array}, 1) | ({array})[2]",
        "array_max({array}) | list_max({array})",
        "({struct}).p",
        "({map})['a']",
    ],
    "long": ["CAST({int} AS BIGINT)", "({long} div 2) | ({long} // 2)", "(~ {long})"],
    "decimal": [
        "CAST({decimal} AS DECIMAL(24, 1))",
        "(CAST({decimal} AS DECIMAL(26, 2)) + {decimal2})",
        "(CAST({decimal} AS DECIMAL(26, 2)) - CAST({int} AS DECIMAL(20, 0)))",
        "CAST(CAST({decimal} % 1000 AS DECIMAL(9, 2)) * CAST({decimal2} % 50 AS DECIMAL(5, 2)) AS DECIMAL(12, 2))",
        "CAST({int} AS DECIMAL(18, 0))",
        "round({decimal}, 0)",
        "abs({decimal})",
    ],
    "huge": [
        "CAST({long} AS DECIMAL(30, 3))",
        "CAST({decimal} AS DECIMAL(30, 3))",
        "(- {huge})",
        "(CAST({huge} AS DECIMAL(35, 3)) - CAST({huge2} AS DECIMAL(35, 3)))",
    ],
    "double": [
        "(CAST({double} AS DOUBLE) + {double2})",
        "(CAST({double} AS DOUBLE) * ({int} % 3))",
        "(- {double})",
        "abs({double})",
        "CAST({int} % 1000 AS DOUBLE)",
        "({int} % 100 / 4)",
    ],
    "string": [
        "upper({string})",
        "({string} || {string2})",
        "substring({string}, 1, 1)",
        "substring({string}, 2, 14)",
        "trim({string})",
        "replace({string}, 'a', 'bb')",
        "concat_ws('-', {string}, {string2})",
        "CAST({int} AS STRING)",
        "CAST({date} AS STRING)",
        "hex({binary})",
        "get({words}, 0) | ({words})[1]",
        "({struct}).q",
        "CASE WHEN {bool} THEN 'a' WHEN {bool2} THEN 'b' END",
    ],
    "binary": ["CAST({string} AS BINARY) | encode({string})", "({binary} || {binary2})"],
    "bool": [
        "({string} LIKE 'a%')",
        "({string} LIKE '%o_g%')",
        "({string} NOT LIKE '%b%')",
        "({string} LIKE '%1')",
        "contains({string}, {string2})",
        "isnan({double}) | coalesce(isnan({double}), false)",
        "array_contains({words}, 'a')",
        "({bool} IS NOT TRUE)",
        "(year({date}) = 2020)",
        "(CAST({timestamp} AS DATE) <= {date})",
    ],
    "date": [
        "CAST({timestamp} AS DATE)",
        "date_add({date}, CAST({int} % 40 AS INT)) | ({date} + CAST({int} % 40 AS INT))",
        "trunc({date}, 'month') | CAST(date_trunc('month', {date}) AS DATE)",
        "last_day({date})",
    ],
    "timestamp": ["CAST({date} AS TIMESTAMP)", "date_trunc('day', {timestamp})", "({timestamp} + INTERVAL 12 HOURS)"],
    "array": [
        "array(CAST({int} AS BIGINT), {int2}) | [CAST({int} AS BIGINT), {int2}]",
        "sort_array({array}) | list_sort({array}, 'ASC', 'NULLS FIRST')",
        "transform({array}, z -> z + 1) | list_transform({array}, lambda z: z + 1)",
        "filter({array}, z -> z > 1) | list_filter({array}, lambda z: z > 1)",
        "map_values({map})",
    ],
    "words": ["map_keys({map})", "slice({words}, 1, 1) | ({words})[1:1]"],
    "struct": [
        "named_struct('p', CAST({int} AS BIGINT), 'q', {string})"
        " | struct_pack(p := CAST({int} AS BIGINT), q := {string})"
    ],
    "map": ["map('a', CAST({int} AS BIGINT)) | map(['a'], [CAST({int} AS BIGINT)])"],
    "key": ["({key} + 1)", "CAST({key} AS BIGINT)"],
    "name": ["({name} || '')"],
    "ref": ["{key}", "({ref} - 1)"],
    "name_ref": ["{name}"],
}


def rounded(call):
    """To quarters, and off the points where the last digits would decide."""
    return f"(round({call} * 4 + 0.0123456789) / 4)"


# `{over}` is where FILTER and OVER go.
DECIMAL_AVERAGE = (
    "CAST(avg(CAST({decimal} AS DECIMAL(18, 2))){over} * 10000 AS DECIMAL(24, 2))"
    " | (CAST((CAST(sum({decimal}){over} * 100 AS HUGEINT) * 20000 + sign(sum({decimal}){over})"
    " * count({decimal}){over}) // (2 * nullif(count({decimal}){over}, 0)) AS DECIMAL(24, 0)) * 0.01)"
)
AGGREGATES = {
    "int": [
        *["count(*){over}", "count({any}){over}", "CAST(sum({int}){over} % 1000000007 AS BIGINT)"] * 3,
        "sum({int} % 1000){over} | CAST(sum({int} % 1000){over} AS BIGINT)",
        "count_if({bool}){over} | count(nullif({bool}, false)){over}",
        "bit_or({int}){over}",
        "bit_xor({int}){over}",
        "max_by({int} % 5, {int}){over}",
    ],
    "long": ["bit_and({long}){over}"],
    "decimal": ["CAST(sum({decimal}){over} AS DECIMAL(24, 2))"] * 2,
    "huge": ["CAST(sum({huge}){over} AS DECIMAL(35, 3))", DECIMAL_AVERAGE],
    "double": [
        *["sum({double}){over}"] * 3,
        rounded("avg({double}){over}"),
        rounded("avg({int} % 1000){over}"),
        rounded("stddev_samp({int} % 100){over}"),
        rounded("var_pop({int} % 100){over}"),
        rounded("covar_pop({int} % 100, {int2} % 10){over}"),
    ],
    "bool": ["bool_and({bool}){over}", "bool_or({bool}){over}"],
    "struct": [
        "min_by(named_struct('p', 1L, 'q', {string}), {string}){over}"
        " | min_by(struct_pack(p := 1::BIGINT, q := {string}), {string}){over}"
    ],
    "array": ["max_by(array(CAST({int} AS BIGINT)), {int}){over} | max_by([CAST({int} AS BIGINT)], {int}){over}"],
}
# Those that are not tried as window functions: Spark has no DISTINCT there, and the others cost a frame's length.
GROUP_AGGREGATES = {
    "int": [
        *["count(DISTINCT {any}){over}"] * 3,
        "count(DISTINCT {int}, {string}){over}"
        " | count(DISTINCT CASE WHEN {int} IS NOT NULL AND {string} IS NOT NULL THEN ({int}, {string}) END){over}",
        "CAST(sum(DISTINCT {int} % 1000){over} AS BIGINT)",
    ],
    "decimal": ["CAST(sum(DISTINCT {decimal}){over} AS DECIMAL(24, 2))"],
    "double": [
        rounded("median({int} % 1000){over}"),
        rounded("percentile({int} % 1000, 0.25){over}") + " | " + rounded("quantile_cont({int} % 1000, 0.25){over}"),
    ],
    "string": [
        "left(listagg({string}, ',') WITHIN GROUP (ORDER BY {string}){over}, 99)"
        " | left(string_agg({string}, ',' ORDER BY {string}){over}, 99)"
    ],
    "array": [
        "slice(sort_array(collect_list(CAST({int} AS BIGINT)){over}), 1, 20)"
        " | list_sort(list_filter(coalesce(list(CAST({int} AS BIGINT)){over}, []), lambda z: z IS NOT NULL))[1:20]"
    ],
    "words": [
        "slice(sort_array(collect_set({string}){over}), 1, 20)"
        " | list_sort(list_distinct(coalesce(list({string}){over}, [])))[1:20]"
    ],
}
RANKS = {
    "int": ["rank(){over}", "dense_rank(){over}"],
    "double": [rounded("100 * percent_rank(){over}"), rounded("100 * cume_dist(){over}")],
}
# These need an order without ties. `{same}` has the kind of the result.
NUMBERINGS = ["row_number(){over}", "row_number(){over}", "ntile(3){over}"]
OFFSETS = [
    "lag({same}){over}",
    "lead({same}, 2){over}",
    "lag({same}) IGNORE NULLS{over} | lag({same} IGNORE NULLS){over}",
]
FRAME_VALUES = [
    "first_value({same}){over}",
    "last_value({same}){over}",
    "nth_value({same}, 2){over}",
    "first_value({same}) IGNORE NULLS{over} | first_value({same} IGNORE NULLS){over}",
    "last_value({same}) IGNORE NULLS{over} | last_value({same} IGNORE NULLS){over}",
]

# A small number from a value, for the checksum of a large result.
TEXT_DIGEST = "length({0}) + 3 * ascii({0}) + 7 * ascii(right({0}, 1)) + 61 * ascii(right({0}, 2))"
DIGESTS = {
    **dict.fromkeys(["int", "long", "key", "ref"], "{0} % 10007"),
    **dict.fromkeys(["decimal", "huge"], "CAST(CAST({0} AS DECIMAL(37, 3)) % 97 AS DECIMAL(9, 3)) * 1000"),
    **dict.fromkeys(["string", "name", "name_ref"], TEXT_DIGEST),
    "double": "CASE WHEN isnan({0}) THEN 5 WHEN abs({0}) < 1e12 THEN CAST({0} * 4 AS BIGINT) WHEN {0} > 0 THEN 9 END",
    "binary": TEXT_DIGEST.format("hex({0})"),
    "bool": "CAST({0} AS INT)",
    "date": "year({0}) * 366 + dayofyear({0})",
    "timestamp": "dayofyear({0}) * 1440 + hour({0}) * 60 + minute({0})",
    "array": "size({0}) + coalesce(get({0}, 0) % 1009, 7) | len({0}) + coalesce({0}[1] % 1009, 7)",
    "words": "size({0}) + coalesce(length(get({0}, 0)), 7) | len({0}) + coalesce(length({0}[1]), 7)",
    "struct": "coalesce({0}.p % 1009, 7) + coalesce(length({0}.q), 3) + CAST({0} IS NULL AS INT)",
    "map": "{0}['a'] % 1009",
}
