"""Reads MNIST's kind of file."""

import gzip
import struct
from pathlib import Path
from typing import Any

import numpy as np


def read_idx(file: Path) -> Any:
    content = file.read_bytes()
    if file.suffix == ".gz":
        content = gzip.decompress(content)
    rank = content[3]
    shape = struct.unpack_from(f">{rank}I", content, 4)
    return np.frombuffer(bytearray(content), np.uint8, offset=4 + 4 * rank).reshape(shape)
