# cython: language_level=3
"""forebay/rmm.hpp as a resource of the installed RMM, against which _rmm_build compiles this file."""

from libc.stdint cimport uintptr_t
from libcpp.memory cimport shared_ptr

from rmm.pylibrmm.memory_resource cimport DeviceMemoryResource


cdef extern from *:
    """
    #include <forebay/rmm.hpp>

    // Gives the Python base class its C++ resource, whose owner is returned. RMM 26.06 changed the member.
    template <typename Base> static std::shared_ptr<void> attach_pool(Base *base, uintptr_t pool)
    {
        auto resource = std::make_shared<forebay::memory_resource>(reinterpret_cast<forebay_pool *>(pool));
    #if FOREBAY_RMM_HAS_BASE_CLASS
        base->c_obj = resource;
    #else
        base->c_ref.emplace(rmm::device_async_resource_ref(*resource));
    #endif
        return resource;
    }
    """
    shared_ptr[void] attach_pool(DeviceMemoryResource base, uintptr_t pool) except +


cdef class Resource(DeviceMemoryResource):
    cdef shared_ptr[void] resource

    def __init__(self, core):
        self.resource = attach_pool(self, core.address)
