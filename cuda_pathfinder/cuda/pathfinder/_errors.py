"""The exceptions of cuda.pathfinder."""


class DynamicLibNotFoundError(RuntimeError):
    """A shared library could not be found or loaded."""


class DynamicLibNotAvailableError(DynamicLibNotFoundError):
    """The library does not exist for this operating system."""


class DynamicLibUnknownError(DynamicLibNotFoundError):
    """The name is not that of a supported library."""


class StaticLibNotFoundError(RuntimeError):
    """A static library could not be found."""


class BitcodeLibNotFoundError(RuntimeError):
    """A bitcode library could not be found."""


class UnknownNameError(RuntimeError, ValueError):
    """The name is not that of a supported header set, archive or tool."""


class UnsupportedArchError(RuntimeError):
    """CUDA does not exist for the platform that this Python was built for."""

    def __init__(self, platform_tag: str) -> None:
        super().__init__(platform_tag)
        self.platform_tag = platform_tag

    def __str__(self) -> str:
        return f"this Python is built for {self.platform_tag!r}; on Windows CUDA needs win-amd64 or win-arm64"
