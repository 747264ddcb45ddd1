/* CuPy's allocator as a built-in function, so that the usual allocation and free run no Python code.
 *
 * A block's owner is a CFunctionAllocatorMemory. PythonFunctionAllocatorMemory would not do: the cycle
 * collector can clear its free function before it is called, and the block is then lost. CuPy does not check
 * the result of a C allocation function, so the block is allocated first and then handed over. */
#include "gil.h"
#include "hook_blocks.h"
#include "stable_abi.h"

#include <forebay/forebay.h>
#include <stdio.h>

/* The items of the tuple that the function is bound to. forebay/cupy.py builds it in this order. */
enum part {
    POOL_ADDRESSES, /* a dict, by device */
    ALLOC_SLOWLY,   /* (nbytes, device, status): serves a new device (status 0) or a failed call */
    GET_DEVICE_ID,
    GET_CURRENT_STREAM,
    PTR_NAME, /* the string "ptr" */
    MEMORY_CLASS,
    POINTER_CLASS,
    HAND_OVER_ADDRESS,
    FREE_ADDRESS,
    ZERO
};

static _Thread_local void *block_to_hand_over;

FOREBAY_API void *forebay_python_cupy_hand_over(void *pool, size_t bytes, int device)
{
    (void)pool, (void)bytes, (void)device;
    void *ptr = block_to_hand_over;
    block_to_hand_over = NULL;
    return ptr;
}

/* CuPy calls it from a destructor, with the GIL held. A pool outlives its last block, even once destroyed. */
FOREBAY_API void forebay_python_cupy_free(void *pool, void *ptr, int device)
{
    (void)device;
    gil_begin_call();
    forebay_status status = forebay_free(pool, ptr, FOREBAY_STREAM_ORIGIN);
    gil_end_call();
    if (status == FOREBAY_E_CORRUPTED) /* A destructor cannot raise, and debug=on asks to hear of this. */
        (void)fprintf(stderr, "forebay: %s\n", forebay_last_error());
}

static PyObject *part(PyObject *parts, enum part which)
{
    return PyTuple_GetItem(parts, which);
}

/* Takes over a reference to an integer, or NULL after an exception. */
static void *take_address(PyObject *number)
{
    void *address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_DecRef(number);
    return address;
}

static forebay_stream current_stream(PyObject *parts, PyObject *device)
{
    PyObject *stream = PyObject_CallFunctionObjArgs(part(parts, GET_CURRENT_STREAM), device, NULL);
    forebay_stream handle = stream ? take_address(PyObject_GetAttr(stream, part(parts, PTR_NAME))) : NULL;
    Py_DecRef(stream);
    return handle;
}

/* NULL is an empty block, unless an exception is set. */
static void *alloc_block(PyObject *parts, PyObject *nbytes, PyObject *device)
{
    forebay_status status = FOREBAY_OK;
    PyObject *pool_address = PyDict_GetItem(part(parts, POOL_ADDRESSES), device);
    if (pool_address) {
        forebay_pool *pool = PyLong_AsVoidPtr(pool_address);
        size_t bytes = PyLong_AsSize_t(nbytes);
        forebay_stream stream = PyErr_Occurred() ? NULL : current_stream(parts, device);
        if (PyErr_Occurred())
            return NULL;
        void *ptr = NULL;
        gil_begin_call();
        status = hook_block_alloc(pool, bytes, stream, &ptr);
        gil_end_call();
        if (status == FOREBAY_OK)
            return ptr;
    }
    return take_address(PyObject_CallFunction(part(parts, ALLOC_SLOWLY), "OOi", nbytes, device, (int)status));
}

static PyObject *alloc_memory(PyObject *parts, PyObject *nbytes, PyObject *device)
{
    void *ptr = alloc_block(parts, nbytes, device);
    if (!ptr && PyErr_Occurred())
        return NULL;
    PyObject *pool_address = PyDict_GetItem(part(parts, POOL_ADDRESSES), device);
    void *outer_block = block_to_hand_over; /* A collection inside the constructor may allocate too. */
    block_to_hand_over = ptr;
    PyObject *memory =
        PyObject_CallFunctionObjArgs(part(parts, MEMORY_CLASS), nbytes, pool_address,
                                     part(parts, HAND_OVER_ADDRESS), part(parts, FREE_ADDRESS), device, NULL);
    void *untaken = block_to_hand_over;
    block_to_hand_over = outer_block;
    if (untaken)
        forebay_python_cupy_free(PyLong_AsVoidPtr(pool_address), untaken, 0);
    return memory;
}

/* malloc(nbytes): a cupy.cuda.MemoryPointer. */
static PyObject *call_malloc(PyObject *parts, PyObject *const *arguments, ssize_t count)
{
    if (count != 1)
        return PyErr_Format(PyExc_TypeError, "an allocator takes a size");
    PyObject *nbytes = PyNumber_Index(arguments[0]);
    PyObject *device = nbytes ? PyObject_CallNoArgs(part(parts, GET_DEVICE_ID)) : NULL;
    PyObject *memory = device ? alloc_memory(parts, nbytes, device) : NULL;
    PyObject *pointer =
        memory ? PyObject_CallFunctionObjArgs(part(parts, POINTER_CLASS), memory, part(parts, ZERO), NULL)
               : NULL;
    Py_DecRef(memory);
    Py_DecRef(device);
    Py_DecRef(nbytes);
    return pointer;
}

FOREBAY_API PyObject *forebay_python_bind_cupy(PyObject *parts)
{
    static PyMethodDef method = {"malloc", call_malloc, METH_FASTCALL, NULL};
    return PyCFunction_NewEx(&method, parts, NULL);
}
