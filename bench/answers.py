"""Compares results from engines that differ in numeric types and in the order of ties."""

import datetime
import math
from collections.abc import Sequence
from decimal import Decimal

Row = Sequence[object]
# Spark rounds a decimal quotient to six places where DuckDB gives a double.
MITER_TOLERANCE = 1e-6
# Some peers keep fewer places still, and should count as a yardstick all the same.
PEER_TOLERANCE = 1e-2


def as_kind_of(value: object, model: object) -> object:
    """The value, which may be text, in a form that compares with the expected column's."""
    if value is None:
        return None
    if isinstance(model, int | float | Decimal):
        return Decimal(str(value))
    return str(value)[:10] if type(model) is datetime.date else str(value)


def normalized(rows: Sequence[Row], models: Row) -> list[list[object]]:
    return [[as_kind_of(value, model) for value, model in zip(row, models, strict=True)] for row in rows]


def same_value(found: object, expected: object, model: object, tolerance: float) -> bool:
    if isinstance(found, Decimal) and isinstance(expected, Decimal) and isinstance(model, float):
        return math.isclose(found, expected, rel_tol=1e-9, abs_tol=tolerance)
    if isinstance(found, Decimal) and isinstance(expected, Decimal) and tolerance > MITER_TOLERANCE:
        return math.isclose(found, expected, rel_tol=1e-12, abs_tol=tolerance)
    return found == expected


def difference(found: Sequence[Row], expected: Sequence[Row], tolerance: float, ordered: bool = False) -> str | None:
    """The first way in which the rows differ, or None."""
    if len(found) != len(expected):
        return f"{len(found)} rows, not {len(expected)}"
    if found and len(found[0]) != len(expected[0]):
        return f"{len(found[0])} columns, not {len(expected[0])}"
    models = [next((value for value in column if value is not None), None) for column in zip(*expected, strict=True)]
    ours, theirs = normalized(found, models), normalized(expected, models)
    if not ordered:
        exact_first = sorted(range(len(models)), key=lambda i: isinstance(models[i], float | Decimal))
        for rows in (ours, theirs):
            rows.sort(key=lambda row: [(row[i] is not None, row[i]) for i in exact_first])
    for our_row, their_row in zip(ours, theirs, strict=True):
        if not all(same_value(a, b, model, tolerance) for a, b, model in zip(our_row, their_row, models, strict=True)):
            return f"{[str(value) for value in our_row]}, not {[str(value) for value in their_row]}"
    return None
