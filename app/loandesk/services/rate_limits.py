"""Per-key rate limits, as token buckets in the memory of one process."""

import math
import time
from collections.abc import Callable

from loandesk.messages import Message
from loandesk.problems import RateLimited


class RateLimiter:
    """Allows a burst of one second's requests. Not thread-safe: use it only on the event loop."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        # The token count of each key id, and the time at which it was computed.
        self._buckets: dict[str, tuple[float, float]] = {}

    def consume_token(self, key_id: str, rate_limit: float) -> None:
        """Count one request of `key_id`, or raise `RateLimited` if it exceeds `rate_limit`."""
        now, capacity = self._clock(), max(rate_limit, 1)
        token_count, updated_at = self._buckets.get(key_id, (capacity, now))
        token_count = min(capacity, token_count + (now - updated_at) * rate_limit)
        if token_count < 1:
            seconds = math.ceil((1 - token_count) / rate_limit)
            raise RateLimited(Message("rate_limit_exceeded", limit=rate_limit, seconds=seconds))
        self._buckets[key_id] = token_count - 1, now
