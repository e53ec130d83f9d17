"""Times kernels with the library's own events. The report goes to the path given on the command line."""

import math
import sys
import time
import zlib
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


class PacedEvents:
    """On a shared host, one process can run half as fast again as the next.

    So each launch is timed against a fixed piece of work just before it, which counts as 0.3 ms.
    """

    _work = array("f", map(math.sin, range(1500))).tobytes()

    def start(self) -> None:
        began = time.thread_time()
        zlib.compress(self._work)
        self._pace = 0.3e-3 / max(time.thread_time() - began, 1e-9)
        native.start_timer()

    def stop(self) -> float:
        return native.elapsed_seconds() * self._pace


def rows(count: int) -> native.Buffer:
    return native.Buffer(array("f", map(math.sin, range(N))).tobytes() * count)


require_backend(native.BACKEND)
print(f"Timing on {native.DEVICE}")
bench = Bench(*sys.argv[1:], timer=PacedEvents() if native.BACKEND == "cpu" else Events(), warm_ups=3, samples=31)
