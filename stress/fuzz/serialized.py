"""Any bytes give `deserialize` an algorithm that works, or a ValueError. The checksum is mended first."""

import hashlib
import struct
import sys

import atheris
import numpy as np

with atheris.instrument_imports(include=["cuda.compute.algorithms._serialization", "json"]):
    import cuda.compute.algorithms._serialization  # noqa: F401
from cuda import compute

JSON = [
    b"null",
    b"true",
    b"-1",
    b"4",
    b"1e99",
    b"NaN",
    b'"int32"',
    b'"d_in"',
    b"[]",
    b"{}",
    b"[[1, 2]]",
    b'[["a", -4]]',
]
GOOD = {
    b"algorithm": b'"reduce_into"',
    b"options": b"[]",
    b"types": b'{"d_in": "int32"}',
    b"binaries": b'[["digest", 4]]',
}


def value(data: atheris.FuzzedDataProvider, depth: int = 0) -> bytes:
    kind = data.ConsumeIntInRange(0, 3 if depth < 3 else 0)
    if kind < 2:
        return data.PickValueInList(JSON)
    inner = [value(data, depth + 1) for _ in range(data.ConsumeIntInRange(1, 2))]
    return b"[%b]" % b",".join(inner) if kind == 2 else b'{"d_in": %b}' % inner[0]


def check(given: bytes) -> None:
    data = atheris.FuzzedDataProvider(given)
    fields = {key: value(data) if data.ConsumeBool() else good for key, good in GOOD.items()}
    header = b"{%b}" % b",".join(b'"%b": %b' % field for field in fields.items())
    body = bytearray(struct.pack("<8sII", b"KEELALGO", 1, len(header)) + header + b"code")
    for _ in range(data.ConsumeIntInRange(0, 2)):
        body[data.ConsumeIntInRange(0, len(body) - 1)] = data.ConsumeIntInRange(0, 255)
    try:
        reducer = compute.deserialize(body + hashlib.sha256(body).digest())
    except ValueError:
        return
    repr(compute.deserialize(compute.serialize(reducer)))
    out = np.zeros(1, np.int32)
    try:
        reducer(temp_storage=np.empty(99, np.uint8), d_in=np.int32([1, 2]), d_out=out, op=max, num_items=2)
    except TypeError as error:
        assert "was made for" in str(error)
    else:
        assert out[0] == 2


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
