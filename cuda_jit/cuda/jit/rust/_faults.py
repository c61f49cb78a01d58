"""Turns the record that `fault.rs` writes into an exception that shows the Rust line."""

from __future__ import annotations

import struct
from collections.abc import Mapping

from cuda.core import CUDAError


def explain(sources: Mapping[str, str], label: str, *details: int) -> Exception:
    site, name_length, *numbers = (detail % 2**64 for detail in details[:8])
    line, rank = divmod(site, 4)
    end_of_name = struct.pack(f"{len(details) - 8}q", *details[8:])[:name_length].decode(errors="ignore")
    name = next((path for path in sources if path.endswith(end_of_name)), end_of_name)
    text = sources.get(name, "").split("\n")[line - 1 : line]
    place = "\n    ".join([f'  File "{name}", line {line}', *map(str.strip, text)])
    if not rank:
        return CUDAError(
            f"kernel {label} panicked, so its CUDA context is lost: restart the process\n{place}"
        )
    index, shape = tuple(numbers[:rank]), tuple(numbers[3 : 3 + rank])
    shown = index[0] if rank == 1 else index
    return IndexError(f"index {shown} is out of bounds for shape {shape}, in kernel {label}\n{place}")
