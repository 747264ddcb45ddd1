"""Loads the library by a relative path, as dlopen users do, leaves that folder, and makes a pool."""

import ctypes
import os
import sys

library = ctypes.CDLL(os.path.join(".", os.path.relpath(sys.argv[1])))
library.forebay_last_error.restype = ctypes.c_char_p
os.chdir("/")
pool = ctypes.c_void_p()
assert library.forebay_pool_create(None, ctypes.byref(pool)) == 0, library.forebay_last_error()
assert library.forebay_pool_destroy(pool) == 0, library.forebay_last_error()
