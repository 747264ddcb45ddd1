"""Checks a pool's options without making the pool, and so without starting the driver."""

from __future__ import annotations

import ctypes
import os

from ._abi import LIBRARY_DIR, c
from ._errors import OptionError

_MOST_BYTES = 20480  # OPTIONS_TEXT_BYTES in the library


class Options:
    """Every option, as the defaults, FOREBAY_CONF and then the text leave it. `text` lists them all."""

    def __init__(self, text: str) -> None:
        parser = ctypes.CDLL(str(LIBRARY_DIR / "libforebay_python_options.so"))
        answer = ctypes.create_string_buffer(_MOST_BYTES)
        status = parser.forebay_python_read_options(os.fsencode(text), answer, ctypes.c_size_t(len(answer)))
        if status:
            error = OptionError(answer.value.decode(errors="backslashreplace"))
            error.status = c.forebay_status_name(status).decode()
            raise error
        self.text = os.fsdecode(answer.value)

    def __getitem__(self, name: str) -> str:
        """The value of an option that is listed before `trace`, whose path may hold anything."""
        return f",{self.text}".partition(f",{name}=")[2].partition(",")[0]


def with_peers(text: str) -> str:
    """The options with peers=auto as the default, under both FOREBAY_CONF and the text."""
    return f"peers=auto,{os.environ.get('FOREBAY_CONF', '')},{text}"
