"""Finds, by pattern, each place where the ordering code can be broken."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SOURCES = ("src/base/lock.[ch]", "src/order/*.[ch]", "src/pool/*.[ch]")
NOT_ORDERING = ("observe", "json", "ipc")

# Each kind's calls, and what replaces them: success, a stamp that has always passed, or "it has passed".
CALLS = (
    ("wait", r"stamp_wait|stamp_wait_on_host", "0"),
    ("wait", r"cuStreamWaitEvent|cuEventSynchronize|cuEventQuery|cuStreamSynchronize|cuCtxSynchronize", "0"),
    ("fence", r"clock_record|clock_close|cuEventRecord|cuCtxRecordEvent", "0"),
    ("stamp", r"clock_stamp", "0"),
    ("stamp", r"stamp_set_add", "true"),
    ("check", r"stamp_is_done|stamp_poll|stamp_poll_once|stamp_memo_covers", "true"),
)
LOCK_CALL = r"\b(lock_take|lock_release|pthread_mutex_(?:lock|trylock|unlock))\(([^()]*)\)"
EXPLICIT_ORDER = r"memory_order_(?:acquire|release|acq_rel|seq_cst)\b"
# Atomics of the default order that publish plain data or guard its lifetime.
PUBLISHERS = ("seq", "lanes", "pins", "references", "done", "recorded")
DEFAULT_ATOMIC = r"\batomic_(?:load|store|fetch_add|fetch_sub)(?=\()"

Edit = tuple[str, int, int, str]  # file, start, end, new text


@dataclass(frozen=True)
class Mutant:
    kind: str
    place: str  # file:function:subject, which edits elsewhere leave alone
    edits: tuple[Edit, ...]

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.place}"

    @property
    def needs_tsan(self) -> bool:
        return self.kind in ("lock", "order")


@dataclass(frozen=True)
class Function:
    file: str
    name: str
    code: str  # the whole file's, with comments and strings blanked
    start: int
    end: int

    def search(self, pattern: str) -> list[re.Match[str]]:
        return list(re.compile(pattern).finditer(self.code, self.start, self.end))

    def call_end(self, start: int) -> int:
        """Past the parenthesis that closes the first one from start."""
        depth = 0
        for index in range(start, self.end):
            depth += {"(": 1, ")": -1}.get(self.code[index], 0)
            if depth == 0 and self.code[index] == ")":
                return index + 1
        raise ValueError(f"unbalanced parentheses in {self.file}, {self.name}")

    def place(self, subject: str) -> str:
        return f"{Path(self.file).name}:{self.name}:{subject}"


def functions_of(root: Path, path: Path) -> Iterator[Function]:
    """Relies on the project's format: a function's braces, and only they, stand alone in column one."""
    text = path.read_text()
    code = re.sub(r'/\*.*?\*/|"(?:\\.|[^"\\])*"', lambda found: " " * len(found[0]), text, flags=re.S)
    for found in re.finditer(r"^\w[^;{}()]*?(\w+)\([^;{}]*\)\n(\{\n.*?^\})", code, re.S | re.M):
        yield Function(str(path.relative_to(root)), found[1], code, *found.span(2))


def call_mutants(function: Function) -> Iterator[Mutant]:
    for kind, names, replacement in CALLS:
        for found in function.search(rf"\bDRIVER\(({names}),|\b(?:driver\.)?({names})\("):
            edit = (function.file, found.start(), function.call_end(found.start()), replacement)
            yield Mutant(kind, function.place(found[1] or found[2]), (edit,))


def lock_calls(function: Function, lock: str) -> list[re.Match[str]]:
    return [found for found in function.search(LOCK_CALL) if found[2] == lock]


def lock_mutants(function: Function, siblings: list[Function]) -> Iterator[Mutant]:
    """Removes one lock from one function. ThreadSanitizer would object to an unlock that is left over, and
    so "catch" the mutant, so a function that only unlocks that mutex loses its call too."""
    for lock in dict.fromkeys(found[2] for found in function.search(LOCK_CALL)):
        calls = lock_calls(function, lock)
        if calls[0][1] in ("lock_release", "pthread_mutex_unlock"):
            continue  # its caller holds the lock
        for sibling in siblings:
            others = lock_calls(sibling, lock)
            returns_locked = "return" in function.code[calls[0].end() : calls[-1].start()]
            if returns_locked and [found[1] for found in others] == ["pthread_mutex_unlock"]:
                calls += others
        edits = tuple((function.file, *found.span(), "0") for found in calls)
        yield Mutant("lock", function.place(lock.lstrip("&")), edits)


def order_mutants(function: Function) -> Iterator[Mutant]:
    for found in function.search(EXPLICIT_ORDER):
        edit = (function.file, *found.span(), "memory_order_relaxed")
        yield Mutant("order", function.place(found[0]), (edit,))


def publisher_mutant(field: str, functions: list[Function]) -> Mutant:
    """Weakens every access to the field at once, since one that is left may stand in for the others."""
    edits: list[Edit] = []
    for function in functions:
        for found in function.search(DEFAULT_ATOMIC):
            end = function.call_end(found.start())
            if re.search(rf"(\.|->){field}$", function.code[found.end() : end - 1].split(",")[0]):
                edits.append((function.file, found.end(), found.end(), "_explicit"))
                edits.append((function.file, end - 1, end - 1, ", memory_order_relaxed"))
    if not edits:
        raise ValueError(f"no atomic field is called {field} any more")
    return Mutant("order", f"every:{field}", tuple(edits))


def find_mutants(root: Path) -> list[Mutant]:
    mutants: list[Mutant] = []
    everything: list[Function] = []
    for path in sorted(path for pattern in SOURCES for path in root.glob(pattern)):
        functions = [] if path.name.startswith(NOT_ORDERING) else list(functions_of(root, path))
        everything += functions
        for function in functions:
            mutants += [*call_mutants(function), *lock_mutants(function, functions), *order_mutants(function)]
    mutants += [publisher_mutant(field, everything) for field in PUBLISHERS]

    seen: Counter[str] = Counter()
    for index, mutant in enumerate(mutants):
        seen[mutant.name] += 1
        if seen[mutant.name] > 1:
            mutants[index] = Mutant(mutant.kind, f"{mutant.place}:{seen[mutant.name]}", mutant.edits)
    return mutants
