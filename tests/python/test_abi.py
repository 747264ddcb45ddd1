"""Holds the ctypes declarations against forebay.h."""

import ctypes
import dataclasses
import os
import re

import pytest

import forebay
from forebay import _abi
from support import ROOT, run

_TEXT = "".join((ROOT / f"include/forebay/{name}.h").read_text() for name in ("forebay", "helpers"))
HEADER = re.sub(r"/\*.*?\*/", "", _TEXT, flags=re.S)
STRUCTS = {
    "forebay_stats": _abi.Stats,
    "forebay_lane_stats": _abi.LaneStats,
    "forebay_block_info": _abi.BlockInfo,
    "forebay_label_stats": _abi.LabelStats,
    "forebay_ipc_handle": _abi.IpcHandle,
}
SCALARS = {"int": ctypes.c_int, "size_t": ctypes.c_size_t, "forebay_status": ctypes.c_int, "void": None}


def field_names(struct):
    return [name for name, _ in struct._fields_]


def test_layouts_and_constants_are_the_c_compilers(tmp_path):
    expected = {
        "FOREBAY_CURRENT_DEVICE": _abi.CURRENT_DEVICE,
        "FOREBAY_STREAM_LEGACY": forebay.LEGACY,
        "FOREBAY_STREAM_PER_THREAD": forebay.PER_THREAD,
        "FOREBAY_STREAM_ORIGIN": forebay.ORIGIN,
        "FOREBAY_STREAM_ALL": forebay.ALL_STREAMS,
        "FOREBAY_OOM_RETRY": True,
    }
    expected |= {f"FOREBAY_E_{status.name}": status for status in _abi.Status}
    expected |= {f"FOREBAY_BACKING_{name.upper()}": value for value, name in enumerate(_abi.BACKINGS)}
    expected |= {f"FOREBAY_LANE_{name.upper()}": value for value, name in enumerate(_abi.LANE_KINDS)}
    for name, struct in STRUCTS.items():
        expected[f"sizeof({name})"] = ctypes.sizeof(struct)
        for field in field_names(struct):
            expected[f"offsetof({name}, {field})"] = getattr(struct, field).offset
            expected[f"sizeof((({name} *)0)->{field})"] = getattr(struct, field).size
    prints = "".join(f'printf("%ld\\n", (long)({expression}));\n' for expression in expected)
    source = tmp_path / "layout.c"
    source.write_text(f"#include <forebay/forebay.h>\n#include <stdio.h>\nint main(void) {{\n{prints}}}\n")
    run([os.environ.get("CC", "cc"), f"-I{ROOT}/include", source, "-o", tmp_path / "layout"])
    assert dict(zip(expected, map(int, run([tmp_path / "layout"]).stdout.split()), strict=True)) == expected


@pytest.mark.parametrize("name", STRUCTS)
def test_no_field_is_left_out(name):
    body = re.search(rf"typedef struct {name} {{(.*?)}}", HEADER, re.S)[1]
    assert re.findall(r"(\w+)(?:\[\d+\])?;", body) == field_names(STRUCTS[name])


@pytest.mark.parametrize(
    ("public", "struct"),
    [
        (forebay.Stats, _abi.Stats),
        (forebay.Lane, _abi.LaneStats),
        (forebay.Block, _abi.BlockInfo),
        (forebay.LabelStats, _abi.LabelStats),
    ],
)
def test_users_see_every_field(public, struct):
    assert ["size", *(field.name for field in dataclasses.fields(public))] == field_names(struct)


def kind_in_c(declaration):
    return "pointer" if "*" in declaration else SCALARS.get(declaration.split()[0], "pointer")


def kind_in_ctypes(kind):
    return kind if kind in SCALARS.values() else "pointer"


@pytest.mark.parametrize("name", _abi.STATUS_CALLS | _abi.OTHER_CALLS)
def test_a_call_is_declared_as_in_the_header(name):
    result, arguments = re.search(rf"FOREBAY_API ([\w *]+?) ?{name}\((.*?)\);", HEADER, re.S).groups()
    arguments = re.sub(r"\)\(.*?\)", ")", arguments)  # a callback's own arguments
    in_header = [result] + ([] if arguments == "void" else arguments.split(","))
    call = getattr(_abi.c, name)
    assert list(map(kind_in_ctypes, [call.restype, *call.argtypes])) == list(map(kind_in_c, in_header))
    assert (result == "forebay_status") == (name in _abi.STATUS_CALLS)
