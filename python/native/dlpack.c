/* DLPack capsules for a run of bytes. They are in C because a deleter may run on any thread, while an
 * exception is in flight, or after the interpreter has gone, and ctypes survives only the first. */
#include "stable_abi.h"

#include <forebay/forebay.h>
#include <stdlib.h>

#define PLAIN_NAME "dltensor"
#define VERSIONED_NAME "dltensor_versioned"
#define TYPE_UNSIGNED 1

struct tensor {
    void *data;
    int32_t device_type, device;
    int32_t dimensions;
    uint8_t type, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t offset_bytes;
};

struct plain_tensor {
    struct tensor tensor;
    PyObject *owner;
    void (*deleter)(struct plain_tensor *self);
};

struct versioned_tensor {
    uint32_t major, minor;
    PyObject *owner;
    void (*deleter)(struct versioned_tensor *self);
    uint64_t flags;
    struct tensor tensor;
};

struct loan {
    union {
        struct plain_tensor plain;
        struct versioned_tensor versioned;
    };
    int64_t length, stride;
};

static void end_loan(void *loan, PyObject *owner)
{
    if (Py_IsInitialized()) {
        int state = PyGILState_Ensure();
        Py_DecRef(owner);
        PyGILState_Release(state);
    }
    free(loan);
}

static void delete_plain(struct plain_tensor *self)
{
    end_loan(self, self->owner);
}

static void delete_versioned(struct versioned_tensor *self)
{
    end_loan(self, self->owner);
}

/* A consumer renames the capsule that it takes, and calls the deleter itself. */
static void delete_untaken(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, PLAIN_NAME))
        delete_plain(PyCapsule_GetPointer(capsule, PLAIN_NAME));
    else if (PyCapsule_IsValid(capsule, VERSIONED_NAME))
        delete_versioned(PyCapsule_GetPointer(capsule, VERSIONED_NAME));
}

/* The capsule keeps owner alive until its consumer has done. */
FOREBAY_API PyObject *forebay_python_dlpack(PyObject *owner, void *ptr, size_t bytes, int device_type,
                                            int device, int versioned, uint64_t flags)
{
    struct loan *loan = malloc(sizeof *loan);
    if (!loan)
        return PyErr_NoMemory();
    loan->length = (int64_t)bytes;
    loan->stride = 1;
    struct tensor tensor = {
        .data = ptr,
        .device_type = device_type,
        .device = device,
        .dimensions = 1,
        .type = TYPE_UNSIGNED,
        .bits = 8,
        .lanes = 1,
        .shape = &loan->length,
        .strides = &loan->stride,
    };
    if (versioned)
        loan->versioned = (struct versioned_tensor){1, 0, owner, delete_versioned, flags, tensor};
    else
        loan->plain = (struct plain_tensor){tensor, owner, delete_plain};

    PyObject *capsule = PyCapsule_New(loan, versioned ? VERSIONED_NAME : PLAIN_NAME, delete_untaken);
    if (capsule)
        Py_IncRef(owner);
    else
        free(loan);
    return capsule;
}
