"""The file of saved kernels: a line with its version, a line with a checksum, and compressed JSON."""

from __future__ import annotations

import hashlib
import json
import os
import zlib
from typing import Any

_MAGIC, _VERSION = b"keel rust ", b"1"


def write(path: str | os.PathLike[str], contents: dict[str, Any]) -> None:
    body = zlib.compress(json.dumps(contents).encode())
    with open(path, "wb") as file:
        file.write(b"\n".join([_MAGIC + _VERSION, hashlib.sha256(body).hexdigest().encode(), body]))


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    with open(path, "rb") as file:
        first, checksum, body = file.readline(32).rstrip(), file.readline(65).rstrip(), file.read()
    if not first.startswith(_MAGIC):
        raise ValueError(f"{os.fspath(path)} was not written by cuda.jit.rust's Module.save()")
    if (version := first.removeprefix(_MAGIC)) != _VERSION:
        raise ValueError(
            f"{os.fspath(path)} has format {version.decode(errors='replace')}, but this version of Keel "
            f"reads format {_VERSION.decode()}; save it again"
        )
    if checksum != hashlib.sha256(body).hexdigest().encode():
        raise ValueError(f"{os.fspath(path)} is damaged: its checksum does not match")
    return json.loads(zlib.decompress(body))
