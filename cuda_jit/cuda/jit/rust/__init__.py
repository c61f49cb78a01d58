"""Kernels and device functions written in Rust, on the same arrays and streams as all the others."""

from cuda.jit.rust._functions import Function, export
from cuda.jit.rust._items import closure
from cuda.jit.rust._kernel import Kernel
from cuda.jit.rust._module import Module, compile, load

__all__ = ["Function", "Kernel", "Module", "closure", "compile", "export", "load"]
