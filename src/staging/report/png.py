"""A PNG file without row filters. Pillow tries four on every row, which for a chart takes over twice as long."""

import struct
import zlib

import numpy as np
from PIL import Image

from staging.core.arrays import Array

_INCHES_A_METRE = 1 / 0.0254


def png(rgba: Array, dpi: int) -> bytes:
    """An opaque image as 8-bit RGB."""
    height, width, _ = rgba.shape
    rgb = Image.frombuffer("RGBX", (width, height), rgba, "raw", "RGBX", 0, 1).tobytes("raw", "RGB")
    rows = np.zeros((height, 1 + 3 * width), np.uint8)  # a row starts with its filter, and zero is none
    rows[:, 1:] = np.frombuffer(rgb, np.uint8).reshape(height, -1)
    density = round(dpi * _INCHES_A_METRE)
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"pHYs" + struct.pack(">IIB", density, density, 1),
        b"IDAT" + zlib.compress(rows.data, 1),
        b"IEND",
    )
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
