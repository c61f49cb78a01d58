"""The bases of the struct classes of nvml and cufile, which exchange their memory with NumPy."""

from __future__ import annotations

from cuda.bindings._internal import engine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self


def _numpy() -> Any:
    try:
        import numpy
    except ImportError:
        raise ImportError(
            "array fields and dtypes of nvml and cufile need NumPy: pip install numpy"
        ) from None
    return numpy


class _Base(engine.Struct):
    __slots__ = ()
    _layout: dict[str, Any]
    _dtype: Any = None

    @classmethod
    def _derive(cls, name: str, module: str, fields: dict[str, Any]) -> Any:
        members = {key: cls._member(field) for key, field in fields.items()}
        return type(name, (cls,), {"__module__": module, "__slots__": (), "_fields": fields, **members})

    @staticmethod
    def _member(field: Any) -> Any:
        return field

    @classmethod
    def _get_dtype(cls) -> Any:
        if cls._dtype is None:
            cls._dtype = _numpy().dtype(cls._layout)
        return cls._dtype

    @property
    def _data(self) -> Any:
        numpy = _numpy()
        return numpy.frombuffer(self, self._get_dtype()).view(numpy.recarray)

    @property
    def ptr(self) -> int:
        """The address of the memory."""
        return self._address

    @classmethod
    def from_buffer(cls, buffer: Any) -> Self:
        """A view of a buffer's memory."""
        record = cls.__new__(cls)
        record._borrow_buffer(buffer)
        if record._length != 1 and not hasattr(cls, "__len__"):
            raise ValueError(f"the buffer holds {record._length} {cls.__name__}, not one")
        return record

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """A view of a one-dimensional NumPy array of this struct's dtype."""
        if not isinstance(data, _numpy().ndarray):
            raise TypeError(f"expected a NumPy array, got {type(data).__name__}")
        if data.ndim != 1 or data.dtype != cls._get_dtype() or not data.flags.c_contiguous:
            raise ValueError(f"expected a contiguous 1-D array of the dtype of {cls.__name__}")
        return cls.from_buffer(data.view("uint8"))  # NumPy cannot export the fields of a union.

    @classmethod
    def _view(cls, address: int, length: int, readonly: bool, owner: object) -> Self:
        record = cls.__new__(cls)
        record._borrow(address, length, readonly, owner)
        return record

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and memoryview(self) == memoryview(other)

    def __int__(self) -> int:
        if self._length != 1:
            raise TypeError(f"int() needs a single {type(self).__name__}; for an array's address use .ptr")
        return self._address

    def __setitem__(self, key: Any, value: Any, /) -> None:
        self._data[key] = value._data[0 if value._length == 1 else ...] if isinstance(value, _Base) else value


class Record(_Base):
    """One struct."""

    __slots__ = ()

    def __init__(self) -> None:
        self._allocate(1)

    @classmethod
    def from_ptr(cls, ptr: int, readonly: bool = False, owner: object = None) -> Self:
        """A view of the struct at an address. It keeps `owner` alive."""
        return cls._view(ptr, 1, readonly, owner)


class Records(_Base):
    """`size` structs in a row. A field is a NumPy view of all of them, or a plain number if there is one."""

    __slots__ = ()

    def __init__(self, size: int = 1) -> None:
        self._allocate(size)

    @classmethod
    def from_ptr(cls, ptr: int, size: int = 1, readonly: bool = False, owner: object = None) -> Self:
        """A view of the structs at an address. It keeps `owner` alive."""
        return cls._view(ptr, size, readonly, owner)

    @staticmethod
    def _member(field: Any) -> Any:
        direct = isinstance(field.codec, (engine.Integer, engine.Float, engine.Address, engine.List))
        counted = isinstance(field.codec, engine.Array) and field.codec.counter is not None

        def get(self: Records) -> Any:
            single = (direct or counted) and self._length == 1
            return field.__get__(self, None) if single else self._data[field.name]

        def put(self: Records, value: Any) -> None:
            if direct and not hasattr(value, "__len__"):  # Unlike NumPy, this checks the type and the range.
                for i in range(self._length):
                    field.__set__(self._slice(i, 1), value)
            elif isinstance(field.codec, engine.List) or isinstance(value, (_Base, str)):
                field.__set__(self, value)
            else:
                self._data[field.name] = value

        return property(get, put)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, key: Any, /) -> Any:
        if isinstance(key, str):
            return self._data[key]
        chosen = range(self._length)[key]
        if isinstance(chosen, int):
            return self._slice(chosen, 1)
        if chosen.step == 1:
            return self._slice(chosen.start, len(chosen))
        return self.from_data(self._data[key].copy())


# These are called by rows of the tables.


def dtype_of(namespace: Any, name: str) -> Any:
    return namespace.get(name)._get_dtype()


def numpy_view(namespace: Any, dtype: str) -> Callable[[Any, int, int], Any]:
    def view(parent: Any, address: int, count: int) -> Any:
        numpy = _numpy()
        memory = _Bytes.__new__(_Bytes)
        memory._borrow(address, count * numpy.dtype(dtype).itemsize, parent._readonly, parent)
        return numpy.frombuffer(memory, dtype)

    return view


def typed_array(namespace: Any, typecode: str) -> Callable[[list[int]], Any]:
    import array

    return lambda items: array.array(typecode, items)


def until(namespace: Any, terminator: int) -> Callable[[list[int]], list[int]]:
    return lambda items: items[: items.index(terminator)] if terminator in items else items


class _Bytes(engine.Struct):
    """Exports a range of memory as a buffer, and keeps its owner alive."""

    __slots__ = ()


_Bytes._codec = engine.StructCodec(_Bytes, "bytes", 1, 1)
