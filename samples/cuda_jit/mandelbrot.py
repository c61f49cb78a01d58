"""Draws the Mandelbrot set as a PNG file: `python mandelbrot.py [PATH]`."""

import math
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
from placement import PLACE, fetch, put

from cuda.jit import Disjoint, kernel, thread


def escape_time(c, limit):
    """Smoothed, so that the colours have no bands. It is 0 inside the set."""
    z = 0j
    for step in range(limit):
        z = z * z + c
        if z.real**2 + z.imag**2 > 256:
            return step + 2 - math.log2(math.log2(abs(z)))
    return 0.0


@kernel
def draw(centre, span, limit, picture: Disjoint[np.uint8, 3]):
    row, column = pixel = thread.index(2)  # Each thread owns the three channels of one pixel.
    if pixel in picture:
        height, width, _ = picture.shape
        time = escape_time(centre + complex(column - width / 2, height / 2 - row) * (span / width), limit)
        for channel, phase in enumerate((3.0, 3.6, 4.2)):
            picture[pixel, channel] = 127.5 * (1 + math.cos(phase + 0.15 * time)) if time else 0


def png(picture):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, _ = picture.shape
    header = chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0))
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in picture))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


path = Path(sys.argv[1] if sys.argv[1:] else "mandelbrot.png")
picture = put(np.empty((800, 1200, 3), np.uint8))
draw(-0.65 + 0j, 3.6, 300, picture)
path.write_bytes(png(fetch(picture)))
print(f"Drew {path} on {PLACE}")
