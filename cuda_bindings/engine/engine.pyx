# cython: language_level=3, auto_pickle=False, binding=False, boundscheck=False, wraparound=False
"""Moves values between Python and C, for every binding.

The generator describes each struct and function in a table. `namespace.py` turns a row of that table
into the objects defined here, the first time that its name is used:

    Codec     reads and writes one C type                                    codecs.pxi, aggregates.pxi, kernel_args.pxi
    Handle    base of the classes that wrap one pointer or integer           objects.pxi
    Struct    base of the struct and union classes, with a Field per member  objects.pxi
    Param     fills one argument before a call, and reads it back after      params.pxi
    Shortcut  does a Param's work inline, for the most common arguments      shortcuts.pxi
    Function  a builtin that runs its Params around a compiled shim          function.pxi
"""

cimport cython
from cpython.buffer cimport (
    PyBUF_ANY_CONTIGUOUS, PyBUF_FULL_RO, PyBuffer_FillInfo, PyBuffer_Release, PyObject_CheckBuffer,
    PyObject_GetBuffer,
)
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.dict cimport PyDict_GetItem
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.long cimport PyLong_Check
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.number cimport PyIndex_Check, PyNumber_Check, PyNumber_Index
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.sequence cimport PySequence_Check
from cpython.tuple cimport PyTuple_CheckExact, PyTuple_GET_ITEM, PyTuple_New, PyTuple_SET_ITEM
from libc.errno cimport errno
from libc.math cimport isinf
from libc.stdint cimport INT64_MAX, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memchr, memcpy, memmove, memset

include "objects.pxi"
include "codecs.pxi"
include "aggregates.pxi"
include "kernel_args.pxi"
include "params.pxi"
include "shortcuts.pxi"
include "function.pxi"
