"""The job: pylibcudf filters, joins, partitions, sorts and groups batches of rows on the caller's PTDS."""

from __future__ import annotations

import random
from dataclasses import dataclass
from typing import Any

import numpy
import pylibcudf as plc
from rmm.pylibrmm.stream import PER_THREAD_DEFAULT_STREAM as PTDS

KEYS = 2**16
GROUPS = 1000
PARTITIONS = 8
MOST_ROWS = 2**24
INT64 = plc.DataType(plc.TypeId.INT64)


@dataclass(frozen=True)
class Batch:
    table: Any  # its columns are a key and a value
    answer: int


def batch_rows(shape: str) -> list[int]:
    """The same sizes in every process. They vary, as a query's do, so that a block seldom fits exactly."""
    sizes = random.Random(shape)
    if shape == "small":
        return [sizes.randrange(2**15, 2**16) for _ in range(192)]
    if shape == "large":
        return [sizes.randrange(2**21, 2**22) for _ in range(48)]
    skewed = [max(MOST_ROWS // rank**2, 2**14) + sizes.randrange(2**13) for rank in range(1, 97)]
    sizes.shuffle(skewed)
    return [min(rows, MOST_ROWS) for rows in skewed]


class Job:
    """Holds the input on the device. Make it before a resource is measured, so that it does not count."""

    def __init__(self, scale: float) -> None:
        self._scale = scale
        self._rows = max(int(MOST_ROWS * scale), 1)
        numbers = numpy.random.default_rng(0)
        keys = numbers.integers(KEYS, size=self._rows, dtype="int32")
        values = numbers.integers(2 * KEYS, size=self._rows, dtype="int64")
        group_of_key = numbers.integers(GROUPS, size=KEYS, dtype="int32")
        group_of_key[::8] = 0  # these keys are left out of the join's other side
        known_keys = numpy.flatnonzero(group_of_key).astype("int32")
        self._facts = _to_device(keys, values)
        self._dimension = _to_device(known_keys, group_of_key[known_keys])
        # A batch's answer is the sum, over the rows that the filter and the join keep, of value times group.
        self._answers_before = numpy.append(0, numpy.cumsum(values * group_of_key[keys] * (values > keys)))

    def batches(self, shape: str) -> list[Batch]:
        starts, made = random.Random(0), []
        for full_rows in batch_rows(shape):
            rows = min(max(int(full_rows * self._scale), 1000), self._rows)
            start = starts.randint(0, self._rows - rows)
            (table,) = plc.copying.slice(self._facts, [start, start + rows], stream=PTDS)
            made.append(Batch(table, int(self._answers_before[start + rows] - self._answers_before[start])))
        return made

    def run(self, batch: Batch) -> None:
        """Each step's input is dropped as soon as the step has been queued, as a query engine's is."""
        table = self._join(_filter(batch.table))
        table, _offsets = plc.partitioning.hash_partition(table, [0], PARTITIONS, stream=PTDS)
        table = _sort(table)
        answer = _group(table)
        if answer != batch.answer:
            raise AssertionError(f"wrong answer: {answer} in place of {batch.answer}")

    def _join(self, facts: Any) -> Any:
        """A table of group and value."""
        (keys, values), (known_keys, groups) = facts.columns(), self._dimension.columns()
        left, right = plc.join.inner_join(
            plc.Table([keys]), plc.Table([known_keys]), plc.types.NullEquality.EQUAL, stream=PTDS
        )
        return plc.Table([_gather(groups, right), _gather(values, left)])


def _to_device(*arrays: Any) -> Any:
    return plc.Table([plc.Column.from_array_interface(array, stream=PTDS) for array in arrays])


def _filter(facts: Any) -> Any:
    keys, values = facts.columns()
    greater, truth = plc.binaryop.BinaryOperator.GREATER, plc.DataType(plc.TypeId.BOOL8)
    mask = plc.binaryop.binary_operation(values, keys, greater, truth, stream=PTDS)
    return plc.stream_compaction.apply_retention_mask(facts, mask, stream=PTDS)


def _gather(column: Any, rows: Any) -> Any:
    unchecked = plc.copying.OutOfBoundsPolicy.DONT_CHECK
    return plc.copying.gather(plc.Table([column]), rows, unchecked, stream=PTDS).columns()[0]


def _sort(table: Any) -> Any:
    by_value = plc.Table([table.columns()[1]])
    return plc.sorting.sort_by_key(
        table, by_value, [plc.types.Order.ASCENDING], [plc.types.NullOrder.AFTER], stream=PTDS
    )


def _group(table: Any) -> Any:
    """Sums the values by group, and reduces the result to one number on the host."""
    groups, values = table.columns()
    request = plc.groupby.GroupByRequest(values, [plc.aggregation.sum()])
    grouped, (sums,) = plc.groupby.GroupBy(plc.Table([groups])).aggregate([request], stream=PTDS)
    weighted = plc.binaryop.binary_operation(
        sums.columns()[0], grouped.columns()[0], plc.binaryop.BinaryOperator.MUL, INT64, stream=PTDS
    )
    return plc.reduce.reduce(weighted, plc.aggregation.sum(), INT64, stream=PTDS).to_py(stream=PTDS)
