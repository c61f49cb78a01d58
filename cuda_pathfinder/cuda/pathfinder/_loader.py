"""The operating system's dynamic loader. Only the Linux variant is tested."""

import ctypes
import os
import sys

if sys.platform == "win32":
    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel32.GetModuleHandleW.restype = ctypes.c_void_p
    _SEARCH_OWN_FOLDER_AND_DEFAULTS = 0x1100

    def loaded(filename: str) -> int | None:
        """The handle of a library that the process has already loaded."""
        return _kernel32.GetModuleHandleW(filename.replace("*", ""))

    def load(path: str, deep_bind: bool = False) -> int:
        """Loads a full path, or a bare name by the system's own search. Raises OSError."""
        if not os.path.isabs(path):
            return ctypes.WinDLL(path.replace("*", ""), winmode=0)._handle
        # NVRTC, cuFFT and cuDNN load their own companions later, by bare name.
        folder = os.path.dirname(path)
        os.add_dll_directory(folder)
        if folder not in os.environ.get("PATH", "").split(os.pathsep):
            os.environ["PATH"] = os.environ.get("PATH", "") + os.pathsep + folder
        return ctypes.WinDLL(path, winmode=_SEARCH_OWN_FOLDER_AND_DEFAULTS)._handle

    def path_of(handle: int) -> str:
        buffer = ctypes.create_unicode_buffer(32768)
        if not _kernel32.GetModuleFileNameW(ctypes.c_void_p(handle), buffer, len(buffer)):
            raise ctypes.WinError(ctypes.get_last_error())
        return buffer.value

else:

    def loaded(filename: str) -> int | None:
        """The handle of a library that the process has already loaded."""
        try:
            return ctypes.CDLL(filename, os.RTLD_NOLOAD)._handle
        except OSError:
            return None

    def load(path: str, deep_bind: bool = False) -> int:
        """Loads a full path, or a bare name by the system's own search. Raises OSError."""
        return ctypes.CDLL(path, os.RTLD_GLOBAL | (os.RTLD_DEEPBIND if deep_bind else 0))._handle

    def path_of(handle: int) -> str:
        # A handle is a `struct link_map *`, whose second member is the file's name.
        name = ctypes.c_char_p.from_address(handle + ctypes.sizeof(ctypes.c_void_p)).value
        return os.path.abspath(os.fsdecode(name or b""))
