# cython: language_level=3
"""Joins _rmm_native.hpp to the installed RMM, against which _rmm_build compiles this file.

It defines no class. An extension type must be of the same kind as RMM's base class, static or heap, or each
object's destruction takes a reference from the class. A Python subclass is right for either kind.
"""

from libc.stdint cimport uintptr_t

from rmm.pylibrmm.memory_resource cimport DeviceMemoryResource


cdef extern from "_rmm_native.hpp" namespace "forebay::python":
    cdef cppclass pool_resource:
        pool_resource(uintptr_t pool, uintptr_t start, uintptr_t key) except +

    void attach(DeviceMemoryResource base, pool_resource *to) except +


def new_resource(uintptr_t pool, uintptr_t start, uintptr_t key):
    """The address of a C++ resource that lasts for as long as the process."""
    return <uintptr_t>new pool_resource(pool, start, key)


def attach_resource(DeviceMemoryResource base not None, uintptr_t resource):
    attach(base, <pool_resource *>resource)
