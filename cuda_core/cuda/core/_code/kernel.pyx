"""Kernels, and the loading of the libraries that hold them."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport uintptr_t

from cuda.core._driver.api cimport CUDA_ERROR_INVALID_VALUE, CUlibrary, CUresult, check, cu, error_for, load_driver
from cuda.core._driver.handle cimport Scope, context_on, enter, leave, new_handle

from cuda import core


cdef class Kernel:
    """A loaded `__global__` function, to be given to launch()."""

    def __cinit__(self):
        self.count = -1

    def __init__(self, *args, **kwargs):
        raise RuntimeError("A Kernel comes from ObjectCode.get_kernel() or Kernel.from_handle()")

    def __dealloc__(self):
        PyMem_Free(self.parameters)

    @staticmethod
    def from_handle(handle, mod=None):
        """Wraps a `CUkernel`. `mod`, the ObjectCode that it came from, is kept loaded."""
        if not isinstance(handle, int):
            raise TypeError(f"handle must be an integer, got {type(handle).__name__}")
        if not (mod is None or isinstance(mod, core.ObjectCode)):
            raise TypeError(f"mod must be an ObjectCode or None, got {type(mod).__name__}")
        load_driver()
        if mod is not None:
            mod._warn_unless_source_of(handle)
        return wrap_kernel(<CUkernel><uintptr_t>handle, None if mod is None else mod._loaded())

    cdef int load_parameters(self, int device_id) except -1:
        """The driver loads the kernel into a context to answer. A `device_id` of -1 stands for any device."""
        cdef Handle context = context_on(device_id)
        cdef Scope scope
        cdef Parameter found
        cdef CUresult status
        cdef size_t count = 0
        cdef list layout = []
        while True:
            with nogil:
                status = enter(&scope, context.raw)
                status = leave(&scope, status or cu.cuKernelGetParamInfo(self.raw, count, &found.offset, &found.size))
            if status == CUDA_ERROR_INVALID_VALUE:  # one past the last
                break
            check(status)
            layout.append(found)
            count += 1
        if self.count >= 0:  # Another thread was faster.
            return 0
        self.parameters = <Parameter*>PyMem_Malloc(count * sizeof(Parameter))
        if not self.parameters:
            raise MemoryError
        for i in range(count):
            self.parameters[i] = layout[i]
            self.total_size = max(self.total_size, self.parameters[i].offset + self.parameters[i].size)
        self.count = count
        return 0

    @property
    def num_arguments(self):
        """The number of parameters that the kernel takes."""
        if self.count < 0:
            self.load_parameters(-1)
        return self.count

    @property
    def arguments_info(self):
        """The offset and size in bytes of each parameter."""
        from cuda.core._code.kernel_info import ParamInfo

        return [ParamInfo(self.parameters[i].offset, self.parameters[i].size) for i in range(self.num_arguments)]

    @property
    def attributes(self):
        """Registers, shared memory and limits on the current device; `attributes[device]` for another."""
        from cuda.core._code.kernel_info import KernelAttributes

        return KernelAttributes(self)

    @property
    def occupancy(self):
        """Answers how many of the kernel's blocks fit on a multiprocessor, and which block size is best."""
        from cuda.core._code.kernel_info import KernelOccupancy

        return KernelOccupancy(self)

    @property
    def handle(self):
        """The `CUkernel`. Once this has been handed out, cuda.core never unloads its library."""
        from cuda.core._driver.bindings import driver

        if self._library is not None:
            self._library.disown()
        return driver.CUkernel(<uintptr_t>self.raw)

    @property
    def _address(self):
        return <uintptr_t>self.raw

    @property
    def _name(self):
        cdef const char* name = NULL
        with nogil:
            cu.cuKernelGetName(&name, self.raw)
        return name.decode() if name else f"{<uintptr_t>self.raw:#x}"

    def _attribute(self, int attribute, int device_id):
        cdef int value
        with nogil:
            check(cu.cuKernelGetAttribute(&value, attribute, self.raw, device_id))
        return value

    def _set_attribute(self, int attribute, int device_id, int value):
        with nogil:
            check(cu.cuKernelSetAttribute(attribute, value, self.raw, device_id))

    def _active_blocks(self, int block_size, size_t shared_size):
        cdef Handle context = context_on(-1)
        cdef Scope scope
        cdef CUresult status
        cdef int blocks
        with nogil:
            status = enter(&scope, context.raw)
            status = status or cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, self.raw, block_size, shared_size)
            check(leave(&scope, status))
        return blocks

    def __eq__(self, other):
        return self.raw == (<Kernel>other).raw if isinstance(other, Kernel) else NotImplemented

    def __hash__(self):
        return hash(<uintptr_t>self.raw)

    def __repr__(self):
        return f"<Kernel handle={<uintptr_t>self.raw:#x}>"

    def __str__(self):
        return f"<Kernel {self._name}>"


cdef Kernel wrap_kernel(CUkernel raw, Handle library):
    cdef Kernel kernel = Kernel.__new__(Kernel)
    kernel.raw, kernel._library = raw, library
    return kernel


def load_library(bytes image not None):
    cdef CUlibrary raw
    cdef const char* data = image
    cdef Scope scope
    load_driver()
    with nogil:
        check(leave(&scope, enter(&scope, NULL) or cu.cuLibraryLoadData(&raw, data, NULL, NULL, 0, NULL, NULL, 0)))
    cdef Handle library = new_handle(raw, cu.cuLibraryUnload, None)
    library.parents = image
    return library


def find_kernel(Handle library not None, bytes name not None):
    cdef CUkernel raw
    cdef const char* text = name
    cdef CUresult status
    with nogil:
        status = cu.cuLibraryGetKernel(&raw, library.raw, text)
    if status:
        advice = 'a C++ name needs extern "C", or a place in name_expressions'
        raise error_for(status, f"looking for kernel {name.decode()!r}" + (f"; {advice}" if status == 500 else ""))
    return wrap_kernel(raw, library)
