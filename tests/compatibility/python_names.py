"""Lists the package's public names, or checks them against a release's: python_names.py PACKAGE [LIST]

It reads the source, so the hooks' libraries need not be installed. A line is a name, and then the parameters
of a function or a dataclass, with = after each that has a default.
"""

import ast
import sys
from pathlib import Path


def is_public(name):
    return not name.startswith("_") or (
        name.endswith("__") and name not in ("__all__", "__slots__", "__del__")
    )


def parameters(arguments):
    positional = arguments.posonlyargs + arguments.args
    required = len(positional) - len(arguments.defaults)
    words = [
        ("_" if each in arguments.posonlyargs else each.arg) + "=" * (i >= required)
        for i, each in enumerate(positional)
    ]
    words += [
        "*" + each.arg + "=" * bool(default)
        for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    ]
    return words + ["*="] * bool(arguments.vararg) + ["**="] * bool(arguments.kwarg)


def definitions(body):
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                yield from ((name.id, node) for name in ast.walk(target) if isinstance(name, ast.Name))


def describe(name, node):
    if isinstance(node, ast.FunctionDef):
        is_property = any(
            "property" in text or "setter" in text for text in map(ast.unparse, node.decorator_list)
        )
        yield name, [] if is_property else parameters(node.args)
    elif isinstance(node, ast.ClassDef):
        is_dataclass = any("dataclass" in ast.unparse(each) for each in node.decorator_list)
        fields = [each for each in node.body if is_dataclass and isinstance(each, ast.AnnAssign)]
        yield name, [field.target.id + "=" * bool(field.value) for field in fields]
        for member, inner in definitions(node.body):
            if is_public(member) and inner not in fields:
                yield from describe(f"{name}.{member}", inner)
    else:
        yield name, []


def names_of(package):
    modules = {path.stem: ast.parse(path.read_text()).body for path in sorted(package.glob("*.py"))}
    names = {}
    for module, body in modules.items():
        prefix = "" if module == "__init__" else f"{module}."
        found = dict(definitions(body)) if not module.startswith("_") or not prefix else {}
        for node in body if not prefix else []:
            if isinstance(node, ast.ImportFrom):
                found |= {
                    alias.asname or alias.name: dict(definitions(modules[node.module])).get(alias.name)
                    for alias in node.names
                }
        for name, node in found.items():
            names.update(describe(prefix + name, node) if is_public(name) else [])
    return names


def still_takes(old, new):
    """Whether every call that suited the old parameters suits the new."""
    old_places, new_places = ([word.rstrip("=") for word in words if word[0] != "*"] for words in (old, new))
    kept = all(word in new or f"{word}=" in new for word in old)
    return (
        kept
        and new_places[: len(old_places)] == old_places
        and all(word in old or word[-1] == "=" for word in new)
    )


names = names_of(Path(sys.argv[1]))
if len(sys.argv) == 2:
    print(*(" ".join([name, *words]) for name, words in names.items()), sep="\n")
    sys.exit()
released = [line.split() for line in Path(sys.argv[2]).read_text().splitlines()]
broken = [
    f"{name} {old} is now {names.get(name, 'gone')}"
    for name, *old in released
    if name not in names or not still_takes(old, names[name])
]
sys.exit("\n".join(broken) or None)
