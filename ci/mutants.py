"""Finds, by pattern, each place where the ordering code can be broken, and rewrites the sources so that any
one of those mutants can be switched on at run time. tests/mutation/switch.h is the other half of that."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

FOLDERS = ("heap", "backing", "order", "commons", "lane", "stream", "reclaim", "pool")
SOURCES = ("src/base/lock.[ch]", *(f"src/{folder}/*.[ch]" for folder in FOLDERS))

# Each kind's calls, and what replaces them: success, a stamp that has always passed, or "it has passed".
CALLS = (
    ("wait", r"stamp_wait|stamp_wait_on_host|streams_wait|call_follow_guest", "0"),
    ("wait", r"cuStreamWaitEvent|cuEventSynchronize|cuEventQuery|cuStreamSynchronize|cuCtxSynchronize", "0"),
    ("record", r"clock_record|clock_record_behind|clock_close|cuEventRecord|cuCtxRecordEvent", "0"),
    ("record", r"clock_record_unless_captured", "(void)0"),
    ("stamp", r"clock_stamp|heap_taken_seq|capture_tie_clock", "0"),
    ("stamp", r"stamp_set_add|collect_stamps", "true"),
    ("stamp", r"clock_reopen", "(void)0"),
    ("check", r"stamp_is_done|stamp_is_recorded|stamp_poll|stamp_poll_once|clock_is_closed", "true"),
    ("check", r"lets_through|lets_stamp_through|have_same_stamps|is_idle|has_passed|is_joined", "true"),
    ("check", r"is_outside_capture", "true"),
    ("check", r"lanes_are_pinned|lanes_have_live_graphs", "false"),
)
# What keeps a lane from retiring, and a graph's stamps from being taken for a stream's.
GUARDS = r"\batomic_load\(&[\w.>-]*\b(pins|references|of_graph)\)"

# The calls that pass a block's stamps on, and what replaces each argument that holds some.
CARRIERS = (
    r"heap_put|heap_merge|heap_add_span|lane_give_block|commons_put_large|commons_put_span|put|range_stamp"
)
CARRIED = (
    (r"\(struct stamp\)\{.*,.*\}|stamp", "(struct stamp){0}"),
    (r"[\w.>-]*seq", "0"),
    (r"[\w.>-]*(more|waits)", "NULL"),
)
CARRYING_STORE = r"(?:->|\.)((?:cached_)?seq) = (?![^;,]*clock_stamp)([^;,(]*(?:\([^;]*?\))?)(?=[;,])"

TAKES = r"lock_take|mutex_lock|mutex_try_lock|take_turn|(?:lane|claims|inbox|roster|commons)_lock"
# The first statement that each of the locks' own functions gets.
LOCK_HOOKS = {
    "lock_take": "if (mutant_skips_take(lock)) return;",
    "lock_release": "if (mutant_skips_release(lock)) return;",
    "mutex_lock": "if (mutant_skips_take(mutex)) return;",
    "mutex_try_lock": "if (mutant_skips_take(mutex)) return true;",
    "mutex_unlock": "if (mutant_skips_release(mutex)) return;",
    "take_turn": "if (mutant_skips_take(backing)) return;",
    "end_turn": "if (mutant_skips_release(backing)) return;",
}

EXPLICIT_ORDER = r"memory_order_(?:acquire|release|acq_rel|seq_cst)\b"
# Atomics of the default order that publish plain data or guard its lifetime.
PUBLISHERS = ("seq", "pins", "references", "done", "recorded", "holders", "turn")
DEFAULT_ATOMIC = r"\batomic_(?:load|store|fetch_add|fetch_sub)(?=\()"


@dataclass(frozen=True)
class Edit:
    """Puts text before and after a stretch of a file. In both, @ stands for the mutant's number."""

    file: str
    start: int
    end: int
    before: str
    after: str = ""


@dataclass(frozen=True)
class Mutant:
    kind: str
    place: str  # file:function:subject, which edits elsewhere leave alone
    edits: tuple[Edit, ...]
    number: int = -1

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
    code: str  # the whole file's, with comments, strings and assertions blanked
    start: int
    end: int

    def search(self, pattern: str) -> list[re.Match[str]]:
        return list(re.compile(pattern).finditer(self.code, self.start, self.end))

    def arguments(self, start: int) -> list[tuple[int, int]]:
        """Where those of the first call from start begin and end."""
        depth = 0
        marks = []
        for index in range(start, self.end):
            letter = self.code[index]
            depth += (letter in "({") - (letter in ")}")
            if (depth, letter) in ((1, "("), (1, ","), (0, ")")):
                marks.append(index)
            if (depth, letter) == (0, ")"):
                return [(marks[i] + 1, marks[i + 1]) for i in range(len(marks) - 1)]
        raise ValueError(f"unbalanced parentheses in {self.file}, {self.name}")

    def call_end(self, start: int) -> int:
        return self.arguments(start)[-1][1] + 1

    def mutant(self, kind: str, subject: str, edit: Edit) -> Mutant:
        return Mutant(kind, f"{self.file.removeprefix('src/')}:{self.name}:{subject}", (edit,))

    def replacing(self, kind: str, subject: str, span: tuple[int, int], new: str) -> Mutant:
        return self.mutant(kind, subject, Edit(self.file, *span, f"(mutant_is_on(@) ? {new} : (", "))"))


def functions_of(root: Path, path: Path) -> Iterator[Function]:
    """Relies on the project's format: a function's braces, and only they, stand alone in column one."""
    ignored = r'/\*.*?\*/|"(?:\\.|[^"\\])*"|\bassert\([^;]*'
    code = re.sub(ignored, lambda found: " " * len(found[0]), path.read_text(), flags=re.S)
    for found in re.finditer(r"^\w[^;{}()]*?(\w+)\([^;{}]*\)\n(\{\n.*?^\})", code, re.S | re.M):
        yield Function(str(path.relative_to(root)), found[1], code, *found.span(2))


def call_mutants(function: Function) -> Iterator[Mutant]:
    for kind, names, new in CALLS:
        for found in function.search(rf"\bDRIVER\(({names}),|\b(?:driver\.)?({names})\("):
            span = found.start(), function.call_end(found.start())
            yield function.replacing(kind, found[1] or found[2], span, new)
    for found in function.search(GUARDS):
        yield function.replacing("check", found[1], found.span(), "0")


def carry_mutants(function: Function) -> Iterator[Mutant]:
    for found in function.search(rf"\b({CARRIERS})\("):
        for start, end in function.arguments(found.start()):
            for pattern, new in CARRIED:
                if re.fullmatch(pattern, function.code[start:end].strip(), re.S):
                    subject = f"{found[1]}.{'more' if new == 'NULL' else 'stamp'}"
                    yield function.replacing("carry", subject, (start, end), new)
    for found in function.search(CARRYING_STORE):
        yield function.replacing("carry", found[1], found.span(2), "0")


def lock_mutants(function: Function) -> Iterator[Mutant]:
    """One for each place that takes a lock, other than the functions that only give a lock a name."""
    for found in [] if re.fullmatch(TAKES, function.name) else function.search(rf"\b({TAKES})\("):
        start, end = function.arguments(found.start())[0]
        named = found[1].startswith(("lock_", "mutex_"))
        subject = re.split(r"&|->", function.code[start:end])[-1] if named else found[1]
        span = found.start(), function.call_end(found.start())
        yield function.mutant("lock", subject, Edit(function.file, *span, "(mutant_before_lock(@), ", ")"))


def order_mutants(function: Function) -> Iterator[Mutant]:
    for found in function.search(EXPLICIT_ORDER):
        yield function.replacing("order", found[0], found.span(), "memory_order_relaxed")


def publisher_mutant(field: str, functions: list[Function]) -> Mutant:
    """Weakens every access to the field at once, since one that is left may stand in for the others."""
    order = ", mutant_is_on(@) ? memory_order_relaxed : memory_order_seq_cst"
    edits: list[Edit] = []
    for function in functions:
        for found in function.search(DEFAULT_ATOMIC):
            arguments = function.arguments(found.start())
            if re.search(rf"(\.|->){field}$", function.code[slice(*arguments[0])]):
                edits.append(Edit(function.file, found.end(), arguments[-1][1], "_explicit", order))
    if not edits:
        raise ValueError(f"no atomic field is called {field} any more")
    return Mutant("order", f"every:{field}", tuple(edits))


def all_functions(root: Path) -> list[Function]:
    paths = sorted(path for pattern in SOURCES for path in root.glob(pattern))
    return [function for path in paths for function in functions_of(root, path)]


def find_mutants(root: Path) -> list[Mutant]:
    functions = all_functions(root)
    finders = (call_mutants, carry_mutants, lock_mutants, order_mutants)
    mutants = [mutant for function in functions for finder in finders for mutant in finder(function)]
    mutants += [publisher_mutant(field, functions) for field in PUBLISHERS]

    seen: Counter[str] = Counter()
    for number, mutant in enumerate(mutants):
        seen[mutant.name] += 1
        suffix = f":{seen[mutant.name]}" if seen[mutant.name] > 1 else ""
        mutants[number] = replace(mutant, place=mutant.place + suffix, number=number)
    return mutants


def switched_sources(root: Path, mutants: list[Mutant]) -> dict[str, str]:
    """The files of a copy that differ from root's, or that root lacks."""
    edits = [(edit, mutant.number) for mutant in mutants for edit in mutant.edits]
    hooked = [function for function in all_functions(root) if function.name in LOCK_HOOKS]
    if missing := set(LOCK_HOOKS) - {function.name for function in hooked}:
        raise ValueError(f"no function is called {', '.join(sorted(missing))} any more")
    edits += [(Edit(each.file, each.start + 1, each.start + 1, LOCK_HOOKS[each.name]), 0) for each in hooked]

    # Where several meet, ends come before starts, and a longer stretch goes outside a shorter one.
    insertions: dict[str, list[tuple[int, int, int, str]]] = defaultdict(list)
    for edit, number in edits:
        length = edit.end - edit.start
        insertions[edit.file].append((edit.start, 1, -length, edit.before.replace("@", str(number))))
        insertions[edit.file].append((edit.end, 0, length, edit.after.replace("@", str(number))))
    sources = {f"src/base/switch.{end}": (root / f"tests/mutation/switch.{end}").read_text() for end in "ch"}
    for file, places in insertions.items():
        text = (root / file).read_text()
        for index, _, _, new in sorted(places, reverse=True):
            text = text[:index] + new + text[index:]
        sources[file] = '#include "base/switch.h"\n#line 1\n' + text
    return sources
