"""What the process has done with CUDA so far. Asking neither loads the driver nor initialises it."""

from __future__ import annotations

import ctypes
import os

_NOT_INITIALISED = 3


def _ask_device() -> tuple[int, int]:
    """The result of cuCtxGetDevice, and the device."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return _NOT_INITIALISED, 0
    device = ctypes.c_int()
    return driver.cuCtxGetDevice(ctypes.byref(device)), device.value


def is_initialised() -> bool:
    return _ask_device()[0] != _NOT_INITIALISED


def current_device() -> int | None:
    """The device of this thread's current context, if it has one."""
    result, device = _ask_device()
    return None if result else device
