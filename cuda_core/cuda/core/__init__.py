"""Devices, streams, memory, programs and graphs.

Importing this package loads nothing else and needs no driver: each name is imported on its first use.
"""

from cuda.core._version import __version__

_HOMES = {
    "_array": ("Array",),
    "_buffer": ("Buffer", "MemoryResource"),
    "_compiler.linker": ("Linker",),
    "_compiler.linker_options": ("LinkerOptions",),
    "_compiler.program": ("Program",),
    "_compiler.program_options": ("ProgramOptions",),
    "_context": ("Context",),
    "_device": ("Device",),
    "_errors": ("CUDAError", "CUDAOutOfMemoryError", "CUDAWarning", "NVRTCError"),
    "_graphics": ("GraphicsResource",),
    "_green": (
        "ContextOptions",
        "DeviceResources",
        "SMResource",
        "SMResourceOptions",
        "WorkqueueResource",
        "WorkqueueResourceOptions",
    ),
    "_host": ("Host",),
    "_host_call": ("host_launch",),
    "_kernel": ("Kernel",),
    "_launch": ("LaunchConfig", "launch"),
    "_memory.device": ("DeviceMemoryResource",),
    "_memory.graph": ("GraphMemoryResource",),
    "_memory.managed": ("ManagedMemoryResource", "ManagedMemoryResourceOptions"),
    "_memory.managed_buffer": ("ManagedBuffer",),
    "_memory.pinned": ("LegacyPinnedMemoryResource", "PinnedMemoryResource", "PinnedMemoryResourceOptions"),
    "_memory.virtual": ("VirtualMemoryBuffer", "VirtualMemoryResource"),
    "_memory.virtual_options": ("VirtualMemoryResourceOptions",),
    "_object_code": ("ObjectCode",),
    "_options": ("DeviceMemoryResourceOptions", "EventOptions", "StreamOptions"),
    "_stream": ("LEGACY_DEFAULT_STREAM", "PER_THREAD_DEFAULT_STREAM", "Event", "Stream"),
    "_tensor_map": ("TensorMapDescriptor", "TensorMapDescriptorOptions"),
}
_SUBPACKAGES = ("checkpoint", "dispatch", "graph", "system", "texture", "typing", "utils")
__all__ = ["__version__", *(name for names in _HOMES.values() for name in names)]


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
