"""Users' values as the C library takes them. ctypes would wrap a number that is out of range."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import SupportsIndex

from ._abi import CURRENT_DEVICE, SIZE_MAX
from ._errors import OptionError

_PLAIN_VALUE = re.compile(r"[\w.%+/~-]+")


def byte_count(name: str, value: SupportsIndex) -> int:
    """A count that is too large for C becomes the largest, which no pool can serve either."""
    count = operator.index(value)
    if count < 0:
        raise ValueError(f"{name} cannot be negative: {count}")
    return min(count, SIZE_MAX)


def device_number(device: SupportsIndex | None) -> int:
    if device is None:
        return CURRENT_DEVICE
    number = operator.index(device)
    if not 0 <= number < 2**31:
        raise ValueError(f"{number} is not a device number")
    return number


def option_text(text: str, options: Mapping[str, object]) -> str:
    """Adds keyword options to text such as "limit=8GiB". None leaves an option as it is."""
    if not isinstance(text, str):
        raise TypeError(f"options are a string or keywords, as in Pool(device=0), not {text!r}")
    items = [text] if text else []
    for name, value in options.items():
        if not name.isidentifier():
            raise OptionError(f"unknown option {name!r}")
        if value is not None:
            items.append(f"{name}={_option_value(value)}")
    joined = ",".join(items)
    if "\0" in joined:
        raise OptionError(f"an option holds a null character: {joined!r}")
    return joined


def _option_value(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)}us"
    if isinstance(value, (os.PathLike, bytes)):
        return _quoted(os.fsdecode(value))
    if isinstance(value, (list, tuple, set, frozenset, range)):
        return "+".join(map(_option_value, value)) or "none"
    if isinstance(value, float) and value.is_integer() and value > 1:  # 8e9; 1.0 may have meant 100%
        return str(int(value))
    text = str(value)
    return text if _PLAIN_VALUE.fullmatch(text) else _quoted(text)


def _quoted(text: str) -> str:
    return '"' + os.path.expanduser(text).replace('"', '""') + '"'
