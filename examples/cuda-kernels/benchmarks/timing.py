"""Times kernels with the library's own events. The report goes to the path given on the command line."""

import math
import sys
from array import array

from kernels import native

from warpcheck import require_backend
from warpcheck.bench import Bench

# Enough rows to fill a GPU, or few enough to stay in one core's cache.
M = 4 if native.BACKEND == "cpu" else 8192
N = 4000
MATRIX_BYTES = 4 * M * N


class Events:
    start = staticmethod(native.start_timer)
    stop = staticmethod(native.elapsed_seconds)


def rows(count: int) -> native.Buffer:
    return native.Buffer(array("f", map(math.sin, range(N))).tobytes() * count)


require_backend(native.BACKEND)
print(f"Timing on {native.DEVICE}")
bench = Bench(*sys.argv[1:], timer=Events(), warm_ups=3, samples=31)
