"""Keeps a process within GitHub's rate limits, since an integration that goes on past one can be banned."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from app.forge.exchange import Request
from app.forge.protocol import ForgeUnavailable, RateLimited

WRITES_A_MINUTE = 80
# Progress may take 300 of an hour's 500 writes, which leaves the rest to answers, verdicts and landings.
SPARE_WRITES, SPARE_SECONDS = 50, 600


class Throttle:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._paused_until: dict[str, float] = {}
        self._writes: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=WRITES_A_MINUTE))

    def spare_write_in(self, account: str) -> float:
        with self._lock:
            writes = self._writes[account]
            return max(writes[-SPARE_WRITES] + SPARE_SECONDS - self._clock(), 0) if len(writes) >= SPARE_WRITES else 0

    @contextmanager
    def admitting(self, account: str, request: Request) -> Iterator[None]:
        """`account` is whoever the limits are counted for."""
        with self._lock:
            now, writes, is_write = self._clock(), self._writes[account], request.method != "GET"
            spent_until = writes[0] + 60 if is_write and len(writes) == WRITES_A_MINUTE else now
            if (wait := max(self._paused_until.get(account, now), spent_until) - now) > 0:
                raise ForgeUnavailable(f"{request} has to wait {wait:.0f} s for GitHub's rate limit.", wait)
            if is_write:
                writes.append(now)
        try:
            yield
        except RateLimited as limit:
            self._paused_until[account] = self._clock() + limit.retry_after
            raise
