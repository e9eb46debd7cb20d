"""How each kind of PySpark function is called. A runner turns one task's batches into tables of results."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from miter.values import ArrowValues, PandasValues, from_objects, to_objects

Batches = Iterator[pa.RecordBatch]
Runner = Callable[[Batches], Iterable[pa.Table]]


@dataclass
class Task:
    id: int
    eval_type: int
    index: int
    key_count: int
    left_count: int
    version: str
    time_zone: str
    keywords: list[str]  # The names of the last arguments.


class Function:
    def __init__(self, task: Task, function: Callable[..., Any], schema: pa.Schema, values: ArrowValues) -> None:
        self.task, self.function, self.schema, self.values = task, function, schema, values
        self.pending: list[Any] = []
        self.results: Iterator[Any] | None = None

    def call(self, *arguments: Any) -> Any:
        first = len(arguments) - len(self.task.keywords)
        return self.function(*arguments[:first], **dict(zip(self.task.keywords, arguments[first:], strict=True)))

    def one_column(self, array: pa.Array) -> pa.Table:
        return pa.Table.from_arrays([array], schema=self.schema)

    def rows(self, batches: Batches) -> Iterator[pa.Table]:
        function = self.call if self.task.keywords else self.function
        for batch in batches:
            columns = [to_objects(column) for column in batch.columns]
            results = list(map(function, *columns)) if columns else [function() for _ in range(batch.num_rows)]
            yield self.one_column(from_objects(results, self.schema.types[0]))

    def columns(self, batches: Batches) -> Iterator[pa.Table]:
        for batch in batches:
            result = self.call(*map(self.values.column, batch.columns))
            yield self.one_column(self.values.from_column(result, self.schema.types[0]))

    def _feed(self) -> Iterator[Any]:
        while self.pending:
            yield self.pending.pop()
        self.results = None

    def column_iterator(self, batches: Batches) -> Iterator[pa.Table]:
        """The function lives on from batch to batch, so its set-up runs once, unless it reads ahead."""
        for batch in batches:
            columns = tuple(map(self.values.column, batch.columns))
            self.pending = [columns[0] if len(columns) == 1 else columns]
            results = self.results = self.results or iter(self.function(self._feed()))
            missing = batch.num_rows
            while missing > 0 and (result := next(results, None)) is not None:
                missing -= len(result)
                yield self.one_column(self.values.from_column(result, self.schema.types[0]))

    def aggregate(self, batches: Batches) -> Iterator[pa.Table]:
        for batch in batches:
            results = [self.call(*map(self.values.column, group.values.flatten())) for group in batch.column(0)]
            results = [result.as_py() if isinstance(result, pa.Scalar) else result for result in results]
            yield self.one_column(pa.array(results, self.schema.types[0], from_pandas=True))

    def frames(self, batches: Batches) -> Iterator[pa.Table]:
        for result in self.function(map(self.values.frame, batches)):
            yield self.values.from_frame(result, self.schema)

    def _groups(self, batches: Batches) -> Iterator[tuple[Sequence[pa.Array], Batches]]:
        """Each group's keys, and its rows without the columns that mark it."""

        def pieces() -> Iterator[tuple[int, pa.RecordBatch]]:
            number = 0
            for batch in batches:
                starts = pc.indices_nonzero(batch.column(0)).to_pylist()
                for index, (first, end) in enumerate(pairwise([0, *starts, batch.num_rows])):
                    number += index > 0
                    if end > first:
                        yield number, batch.slice(first, end - first)

        skipped = 1 + self.task.key_count
        for _, group in groupby(pieces(), key=lambda piece: piece[0]):
            rows = (piece for _, piece in group)
            first = next(rows)
            own = range(skipped, first.num_columns)
            yield first.columns[1:skipped], (piece.select(own) for piece in chain([first], rows))

    def _call_on_groups(self, batches: Batches, arguments_of: Callable[[Batches], list[Any]]) -> Iterator[Any]:
        parameter_count = len(inspect.getfullargspec(inspect.unwrap(self.function)).args)
        for keys, rows in self._groups(batches):
            arguments = arguments_of(rows)
            if parameter_count > len(arguments):
                arguments.insert(0, self.values.key(keys))
            yield self.function(*arguments)

    def _gather(self, results: Iterable[Any]) -> Iterator[pa.Table]:
        """Small results travel together."""
        tables, size = [], 0
        for result in results:
            tables.append(self.values.from_frame(result, self.schema))
            size += tables[-1].get_total_buffer_size() + 1000
            if size > 1 << 20:
                yield pa.concat_tables(tables).combine_chunks()
                tables, size = [], 0
        if tables:
            yield pa.concat_tables(tables).combine_chunks()

    def groups(self, batches: Batches) -> Iterator[pa.Table]:
        return self._gather(
            self._call_on_groups(batches, lambda rows: [self.values.frame(pa.Table.from_batches(rows))])
        )

    def group_iterators(self, batches: Batches) -> Iterator[pa.Table]:
        results = self._call_on_groups(batches, lambda rows: [map(self.values.frame, rows)])
        return self._gather(chain.from_iterable(results))

    def cogroups(self, batches: Batches) -> Iterator[pa.Table]:
        def sides(rows: Batches) -> list[Any]:
            both = pa.Table.from_batches(rows)
            last = both.num_columns - 1
            left = both.select(range(self.task.left_count)).filter(pc.invert(both.column(last)))
            right = both.select(range(self.task.left_count, last)).filter(both.column(last))
            return [self.values.frame(left), self.values.frame(right)]

        return self._gather(self._call_on_groups(batches, sides))


# By PySpark's PythonEvalType.
PANDAS_KINDS = {
    200: Function.columns,
    201: Function.groups,
    202: Function.aggregate,
    204: Function.column_iterator,
    205: Function.frames,
    206: Function.cogroups,
    216: Function.group_iterators,
}
OTHER_KINDS = {
    100: Function.rows,
    101: Function.rows,
    207: Function.frames,
    209: Function.groups,
    210: Function.cogroups,
    215: Function.group_iterators,
    250: Function.columns,
    251: Function.column_iterator,
    252: Function.aggregate,
}


def make_runner(task: Task, function: Callable[..., Any], schema: pa.Schema) -> Runner:
    kind = (PANDAS_KINDS | OTHER_KINDS).get(task.eval_type)
    if not kind:
        raise NotImplementedError(f"miter does not support Python functions of evaluation type {task.eval_type}.")
    values = PandasValues(task.time_zone) if task.eval_type in PANDAS_KINDS else ArrowValues()
    bound = Function(task, function, schema, values)
    return lambda batches: kind(bound, batches)
