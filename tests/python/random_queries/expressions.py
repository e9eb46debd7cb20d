"""Values, predicates, aggregates and window functions."""

import functools
import re
from dataclasses import dataclass

from . import forms
from .draws import Draws, part
from .forms import either, fill

# The engines put a NULL inside an array or struct at opposite ends of the order, and Spark cannot compare maps.
UNORDERED = ("array", "struct", "map")
NESTED = (*UNORDERED, "words")
EQUALITIES = ["=", "=", "<>", "IS NOT DISTINCT FROM"]
COMPARISONS = [*EQUALITIES, "<", "<=", ">", ">="]
COMPARABLE = {
    "int": ["decimal", "double", "long", "ref"],
    "long": ["int", "huge"],
    "decimal": ["int", "huge"],
    "huge": ["decimal", "long"],
    "double": ["int"],
    "date": ["timestamp"],
    "timestamp": ["date"],
    "key": ["ref", "int"],
    "ref": ["key"],
    "name": ["name_ref"],
    "name_ref": ["name"],
}
KINDS = [*["int"] * 8, *["string", "decimal", "double"] * 2, *(kind for kind in forms.LITERALS if kind != "map")]
ORDERED_KINDS = [kind for kind in KINDS if kind not in UNORDERED]
ROW_STARTS = ["UNBOUNDED PRECEDING", "3 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING"]
ROW_ENDS = ["1 PRECEDING", "CURRENT ROW", "1 FOLLOWING", "50 FOLLOWING", "UNBOUNDED FOLLOWING"]


@dataclass(frozen=True)
class Column:
    sql: str
    kind: str
    identifies: bool = False  # Rows that are equal in all such columns are equal in the rest.


@functools.cache
def placeholders(form):
    return list(dict.fromkeys(re.findall(r"{(\w+)}", form)))


class Expressions(Draws):
    """`columns` are those in scope, and `depth` is how deep subqueries may still nest. A subclass makes those."""

    def pick(self, columns, kind):
        """A column of the kind, or a literal if there is none."""
        fitting = [column.sql for column in columns if column.kind == kind]
        return self.choice(fitting) if fitting else self.literal(kind)

    def kind_in(self, columns, kinds=KINDS):
        present = {column.kind for column in columns}
        return self.choice([kind for kind in kinds if kind in present] or ["int"])

    def literal(self, kind):
        return fill(self.choice(forms.LITERALS[kind]), {})

    def comparable(self, kind):
        return self.choice(COMPARABLE.get(kind, [kind])) if self.chance(0.15) else kind

    def operator(self, kind):
        return self.choice(EQUALITIES if kind in UNORDERED else COMPARISONS)

    def call(self, form, columns, depth=0, same=None, over=""):
        values = {"over": over}
        for name in placeholders(form):
            kind = self.kind_in(columns) if name == "any" else same if name == "same" else name.rstrip("2")
            if name != "over":
                values[name] = self.value(columns, depth, kind)
        return fill(form, values)

    @part
    def value(self, columns, depth, kind):
        roll = self.draw()
        if roll < 0.68:
            return self.pick(columns, kind)
        if roll < 0.82:
            return self.call(self.choice(forms.FUNCTIONS[kind]), columns)
        if roll < 0.84:
            return self.literal(kind)
        if roll < 0.87:
            return f"coalesce({self.value(columns, 0, kind)}, {self.pick(columns * self.chance(0.5), kind)})"
        if roll < 0.885 and kind not in NESTED:
            name = self.choice(["nullif", "greatest", "least"])
            return f"{name}({self.pick(columns, kind)}, {self.value(columns, 0, kind)})"
        if roll < 0.915:
            otherwise = f" ELSE {self.value(columns, 0, kind)}" if self.chance(0.7) else ""
            return f"CASE WHEN {self.predicate(columns, depth)} THEN {self.pick(columns, kind)}{otherwise} END"
        if kind == "bool":
            return self.predicate(columns, depth)
        if depth > 0 and kind != "map":
            return self.scalar_subquery(columns, depth - 1, kind)
        return self.pick(columns, kind)

    @part
    def predicate(self, columns, depth):
        if self.chance(0.4) and depth > 0:
            return self.subquery_test(columns, depth - 1)
        roll = self.draw()
        if roll < 0.66:
            return self.simple_predicate(columns, depth)
        if roll < 0.9:
            return f"({self.predicate(columns, depth)} {self.choice(['OR', 'OR', 'AND'])} {self.predicate(columns, 0)})"
        if roll < 0.94:
            common, *rest = (self.predicate(columns, 0) for _ in range(3))
            return f"(({common} AND {rest[0]}) OR ({rest[1]} AND {common}))"
        return f"(NOT {self.predicate(columns, depth)})"

    def simple_predicate(self, columns, depth):
        kind = self.kind_in(columns)
        value, negation, roll = self.value(columns, depth, kind), self.choice(["NOT ", ""]), self.draw()
        if roll < 0.18:
            return f"({value} IS {negation}NULL)"
        if roll < 0.3:
            return self.call(self.choice([*forms.FUNCTIONS["bool"], "{bool}"]), columns)
        if roll < 0.4 and kind not in NESTED:
            items = [self.literal(kind) for _ in range(self.choice([1, 2, 3, 12]))] + ["NULL"] * self.chance(0.15)
            return f"({value} {negation}IN ({', '.join(items)}))"
        if roll < 0.47 and kind not in NESTED:
            return f"({value} {negation}BETWEEN {self.literal(kind)} AND {self.pick(columns, kind)})"
        return f"({value} {self.operator(kind)} {self.pick(columns * self.chance(0.4), self.comparable(kind))})"

    @part
    def aggregate(self, columns, kind, over=""):
        choices = [] if kind in UNORDERED else ["min({same}){over}", "max({same}){over}"]
        choices += forms.AGGREGATES.get(kind, []) + ([] if over else forms.GROUP_AGGREGATES.get(kind, []))
        only = f" FILTER (WHERE {self.predicate(columns, 0)})" if not over and self.chance(0.12) else ""
        return self.call(self.choice(choices), columns, same=kind, over=only + over)

    def sort_key(self, sql):
        direction, nulls = self.choice(["", " DESC"]), self.choice(["", " NULLS FIRST", " NULLS LAST"])
        return sql + direction + (nulls or either("", " NULLS LAST" if direction else " NULLS FIRST"))

    def frame(self, unit, with_offsets):
        start = self.choice([0, 1, 2, 3, 4] if with_offsets else [0, 3])
        ends = [end for end in (range(5) if with_offsets else [1, 4]) if end >= start - 2]
        return f" {unit} BETWEEN {ROW_STARTS[start]} AND {ROW_ENDS[self.choice(ends)]}"

    @part
    def window(self, columns, kind, positions):
        """With `positions`, the function may depend on the place of a row among its peers."""
        keys = [self.pick(columns, self.kind_in(columns)) for _ in range(self.choice([0, 1, 1, 1, 2]))]
        over = " OVER (" + (f"PARTITION BY {', '.join(keys)}" if keys else "")
        ordered = [column for column in columns if column.kind not in UNORDERED]
        if not ordered or not self.chance(0.85):
            return self.aggregate(columns, kind, over + ")")
        first = self.choice(ordered)
        over += f" ORDER BY {self.sort_key(first.sql)}"
        identity = [column for column in columns if column.identifies]
        if positions and self.chance(0.55) and not any(column.kind in UNORDERED for column in identity):
            over += "".join(f", {self.sort_key(column.sql)}" for column in identity)
            if self.chance(0.4):
                form = self.choice(forms.OFFSETS + forms.NUMBERINGS * 2 * (kind == "int"))
                return self.call(form, columns, same=kind, over=over + ")")
            over += self.frame("ROWS", with_offsets=True) + ")"
            if self.chance(0.35):
                return self.call(self.choice(forms.FRAME_VALUES), columns, same=kind, over=over)
            return self.aggregate(columns, kind, over)
        if kind in forms.RANKS and self.chance(0.4):
            return fill(self.choice(forms.RANKS[kind]), {"over": over + ")"})
        # An offset is cast to the key's type, and a computed decimal can be too narrow for it.
        with_offsets = first.kind in ("int", "key", "ref") or first.sql.endswith((".m", ".n"))
        frame = self.frame("RANGE", with_offsets) if self.chance(0.6) else ""
        return self.aggregate(columns, kind, f"{over}{frame})")
