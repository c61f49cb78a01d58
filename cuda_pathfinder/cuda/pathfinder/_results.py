"""What a look-up returns."""


class _Result:
    """Equality and repr by field. Written out because importing `dataclasses` costs more than a look-up."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(vars(self)["abs_path"])

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class LoadedDL(_Result):
    """A loaded shared library. Its handle is shared by the whole process: never close it."""

    abs_path: str | None
    was_already_loaded_from_elsewhere: bool
    found_via: str

    def __init__(
        self, abs_path: str | None, was_already_loaded_from_elsewhere: bool, _handle_uint: int, found_via: str
    ) -> None:
        self.abs_path = abs_path
        self.was_already_loaded_from_elsewhere = was_already_loaded_from_elsewhere
        self._handle_uint = _handle_uint
        self.found_via = found_via


class LocatedHeaderDir(_Result):
    """A folder to put on the include path."""

    abs_path: str
    found_via: str

    def __init__(self, abs_path: str, found_via: str) -> None:
        self.abs_path = abs_path
        self.found_via = found_via


class _LocatedFile(_Result):
    name: str
    abs_path: str
    filename: str
    found_via: str

    def __init__(self, name: str, abs_path: str, filename: str, found_via: str) -> None:
        self.name = name
        self.abs_path = abs_path
        self.filename = filename
        self.found_via = found_via


class LocatedStaticLib(_LocatedFile):
    """An archive to link against."""


class LocatedBitcodeLib(_LocatedFile):
    """An LLVM bitcode file to link into device code."""
