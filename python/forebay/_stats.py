"""Snapshots of a pool's counters. The fields are those of the structs in forebay.h."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, TypeVar

_Snapshot = TypeVar("_Snapshot", bound="Snapshot")


@dataclass(frozen=True)
class Snapshot:
    """Reads as an object or as a mapping: stats.live_bytes, stats["live_bytes"] or dict(stats)."""

    def keys(self) -> list[str]:
        return [field.name for field in fields(self)]

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Any:
        return iter(self.keys())


def from_struct(kind: type[_Snapshot], struct: object, /, **converted: object) -> _Snapshot:
    return kind(**{field.name: getattr(struct, field.name) for field in fields(kind)} | converted)


@dataclass(frozen=True)
class Stats(Snapshot):
    device: int
    backing: str
    limit_bytes: int
    page_bytes: int
    live_bytes: int
    live_blocks: int
    peak_live_bytes: int
    peak_held_bytes: int
    mapped_bytes: int
    peak_mapped_bytes: int
    cached_bytes: int
    host_bytes: int
    lanes: int
    allocs: int
    frees: int
    refusals: int
    legacy_calls: int
    per_thread_calls: int
    explicit_calls: int
    capture_calls: int
    streamless_calls: int
    foreign_frees: int
    misses: int
    records: int
    waits: int
    host_waits: int
    pages_moved: int
    legacy_fences: int
    context_fences: int
    overflow_limit_bytes: int = 0
    overflow_live_bytes: int = 0
    overflow_peak_live_bytes: int = 0
    overflow_mapped_bytes: int = 0
    overflow_peak_mapped_bytes: int = 0
    overflow_allocs: int = 0
    overflow_total_bytes: int = 0
    overflow_first_ns: int = 0
    overflow_last_ns: int = 0
    memory_waits: int = 0
    memory_wait_ns: int = 0
    memory_timeouts: int = 0
    deadlocks: int = 0
    external_bytes: int = 0
    mapped_total_bytes: int = 0
    device_bytes: int = 0


@dataclass(frozen=True)
class Lane(Snapshot):
    """One real stream. The id of a per-thread lane is its thread's threading.get_native_id()."""

    kind: str
    closed: bool
    id: int
    live_bytes: int
    live_blocks: int
    peak_live_bytes: int
    held_bytes: int
    cached_bytes: int
    largest_free_bytes: int
    allocs: int
    frees: int
    foreign_frees: int
    overflow: bool = False


@dataclass(frozen=True)
class Block(Snapshot):
    """A live block, with the lane that allocated it."""

    ptr: int
    bytes: int
    lane_kind: str
    lane_id: int
    overflow: bool = False
    label: str = ""


@dataclass(frozen=True)
class LabelStats(Snapshot):
    """The blocks of exactly one path: "query" does not include "query/join"."""

    label: str
    live_bytes: int
    peak_live_bytes: int


@dataclass
class Scope:
    """What Pool.scope measured. It is filled in when the `with` block ends."""

    peak_bytes: int = 0
