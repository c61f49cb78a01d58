"""Integer enums that are cheap to import and to create. numba-cuda imports both classes from here."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, Self

_MappingProxy: Any = type(type.__dict__)


def _new_member(cls: Any, name: str, value: int) -> Any:
    member = int.__new__(cls, value)
    member._name = name
    return member


class FastEnumMetaclass(type):
    _by_name: dict[str, Any]
    _by_value: dict[int, Any]

    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        cls._by_name, cls._by_value = {}, {}
        for key, given in namespace.items():
            value, doc = given if type(given) is tuple and len(given) == 2 else (given, None)
            if type(value) is int and not key.startswith("__"):
                if value not in cls._by_value:  # Otherwise this name is an alias.
                    cls._by_value[value] = _new_member(cls, key, value)
                    if doc:
                        cls._by_value[value].__doc__ = doc
                cls._by_name[key] = cls._by_value[value]
                setattr(cls, key, cls._by_value[value])

    @property
    def __members__(cls) -> dict[str, Any]:
        return _MappingProxy(cls._by_name)

    def __iter__(cls) -> Iterator[Any]:
        return iter(cls._by_value.values())

    def __len__(cls) -> int:
        return len(cls._by_value)

    def __bool__(cls) -> bool:
        return True

    def __contains__(cls, value: object) -> bool:
        return isinstance(value, int) and value in cls._by_value

    def __getitem__(cls, name: str) -> Any:
        return cls._by_name[name]

    def __repr__(cls) -> str:
        return f"<enum {cls.__name__!r}>"


class FastEnum(int, metaclass=FastEnumMetaclass):
    """Like `enum.IntEnum`. A member is a value, or a value and its docstring."""

    _name: str

    def __new__(cls, value: int) -> Self:
        try:
            return cls._by_value[value]
        except KeyError:
            raise ValueError(f"{value!r} is not a valid {cls.__name__}") from None

    @classmethod
    def _unknown(cls, value: int) -> Self:
        """Stands for what a library returned but no member names: a set of flags, or something newer."""
        return _new_member(cls, f"UNKNOWN_{value}", value)

    @property
    def name(self) -> str:
        return self._name

    @property
    def value(self) -> int:
        return int(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}.{self._name}: {int(self)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self) if self in type(self) else self._unknown, (int(self),)
