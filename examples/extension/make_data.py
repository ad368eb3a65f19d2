"""Writes train.tides and eval.tides, the logs of two imaginary gauges, to the working directory."""

import math
import random
import struct
from pathlib import Path

MINUTES_A_DAY = 1440
# How high each station's tide is, and how much its readings scatter, in metres.
STATIONS = {b"harbour": (1.0, 0.1), b"cape": (2.0, 0.3)}


def reading(draw: random.Random) -> bytes:
    station, (height, scatter) = draw.choice(list(STATIONS.items()))
    minute = draw.randrange(MINUTES_A_DAY)
    angle = math.tau * minute / MINUTES_A_DAY
    level = height * (math.sin(1.93 * angle) + 0.3 * math.cos(0.93 * angle))
    return struct.pack("<8sif", station, minute, draw.gauss(level, scatter))


def main() -> None:
    draw = random.Random(1)
    for name, count in (("train.tides", 20_000), ("eval.tides", 2_000)):
        Path(name).write_bytes(b"\x89TIDES1\n" + b"".join(reading(draw) for _ in range(count)))


if __name__ == "__main__":
    main()
