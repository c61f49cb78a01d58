"""Prepared algorithms as bytes. docs/compute.md gives the format, which later releases must still read."""

from __future__ import annotations

import hashlib
import json
import struct
from importlib import import_module
from typing import Any

from cuda.compute._engine.algorithm import Algorithm

_MAGIC = b"KEELALGO"
_VERSION = 1
_PREFIX = struct.Struct("<8sII")  # The magic, the version and the length of the header.
_CHECKSUM_BYTES = 32

# The name in the header: its module, its class, and the number of its options, which are all booleans.
_ALGORITHMS = {
    "unary_transform": ("_transform", "_UnaryTransform", 0),
    "binary_transform": ("_transform", "_BinaryTransform", 0),
    "binary_search": ("_search", "_Bound", 1),
    "reduce_into": ("_reduce", "_Reduce", 0),
    "segmented_reduce": ("_segmented_reduce", "_SegmentedReduce", 0),
    "scan": ("_scan", "_Scan", 1),
    "select": ("_select", "_Select", 0),
    "three_way_partition": ("_select", "_Partition", 0),
    "unique_by_key": ("_select", "_UniqueByKey", 0),
    "histogram_even": ("_histogram", "_HistogramEven", 0),
    "radix_sort": ("_radix_sort", "RadixSort", 2),
    "merge_sort": ("_merge_sort", "_MergeSort", 0),
    "segmented_sort": ("_segmented_sort", "_SegmentedSort", 1),
}


def serialize(algorithm: Any) -> bytes:
    """The result of a `make_*` call as bytes, with the GPU code that it has built so far."""
    if not isinstance(algorithm, Algorithm) or algorithm._binaries is None:
        raise TypeError(f"serialize() takes the result of a make_* call, not a {type(algorithm).__name__}")
    binaries = sorted(algorithm._binaries.items())
    header = {
        "algorithm": algorithm._name,
        "options": algorithm._options,
        "types": algorithm._signature,
        "binaries": [[digest, len(binary)] for digest, binary in binaries],
    }
    text = json.dumps(header).encode()
    body = b"".join([_PREFIX.pack(_MAGIC, _VERSION, len(text)), text, *(binary for _, binary in binaries)])
    return body + hashlib.sha256(body).digest()


def deserialize(blob: bytes) -> Any:
    """The algorithm that `serialize` was given. It needs no GPU until it is called.

    The bytes hold GPU code, so take them only from a source that you trust.
    """
    blob = bytes(memoryview(blob))
    if len(blob) < _PREFIX.size + _CHECKSUM_BYTES or not blob.startswith(_MAGIC):
        raise ValueError("These bytes were not written by Keel's cuda.compute.serialize")
    _, version, length = _PREFIX.unpack_from(blob)
    body = blob[:-_CHECKSUM_BYTES]
    if version > _VERSION:
        raise ValueError(f"The algorithm has format version {version}; this release reads up to {_VERSION}")
    if hashlib.sha256(body).digest() != blob[-_CHECKSUM_BYTES:]:
        raise ValueError("The serialized algorithm is damaged or cut short: its checksum does not match")
    try:
        return _restore(json.loads(body[_PREFIX.size :][:length]), body[_PREFIX.size + length :])
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ValueError(f"The serialized algorithm has a malformed header: {error!r}") from None


def _restore(header: dict[str, Any], payload: bytes) -> Algorithm:
    module, name, option_count = _ALGORITHMS[header["algorithm"]]
    if [type(option) for option in header["options"]] != [bool] * option_count:
        raise ValueError(f"expected {option_count} options")
    algorithm: Algorithm = getattr(import_module(f"{__package__}.{module}"), name)(*header["options"])
    algorithm._signature, algorithm._binaries = dict(header["types"]), {}
    if not all(isinstance(text, str) for item in algorithm._signature.items() for text in item):
        raise ValueError("types must map names to the names of types")
    position = 0
    for digest, size in header["binaries"]:
        if not (isinstance(digest, str) and type(size) is int and size > 0):
            raise ValueError("each binary needs a digest and a positive size")
        algorithm._binaries[digest] = payload[position : position + size]
        position += size
    if position != len(payload):
        raise ValueError("the binaries' sizes do not add up")
    return algorithm
