"""Stands in for cuDF's own __init__ where libcudf, which is very large, is not installed.

It changes the allocators as that does. Its options and its spill manager are the real ones, from the wheel in
the folder CUDF_WITHOUT_KERNELS.
"""

import importlib
import os
import sys
from types import ModuleType

import cupy
from numba import cuda
from rmm.allocators.cupy import rmm_cupy_allocator
from rmm.allocators.numba import RMMNumbaManager

_folder = os.environ["CUDF_WITHOUT_KERNELS"]
sys.path.append(_folder)
__path__ = [f"{_folder}/cudf"]
for _name in ("cudf.core", "cudf.core.buffer", "cudf.utils"):  # their own __init__ files need libcudf
    sys.modules[_name] = ModuleType(_name)
    sys.modules[_name].__path__ = [f"{_folder}/{_name.replace('.', '/')}"]

_options = importlib.import_module("cudf.options")
get_option, set_option = _options.get_option, _options.set_option
importlib.import_module("cudf.core.buffer.spill_manager")

cuda.set_memory_manager(RMMNumbaManager)
cupy.cuda.set_allocator(rmm_cupy_allocator)
