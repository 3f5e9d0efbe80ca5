"""Limits on requests a minute."""

import time
from collections import OrderedDict
from collections.abc import Hashable

from honed.app.serving.keys import Client
from honed.app.serving.refusals import Refusal
from honed.app.serving.settings import Limits


class Rates:
    """Token buckets that hold a minute's worth. For the event loop's thread only."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._buckets: OrderedDict[Hashable, tuple[float, float]] = OrderedDict()

    def admit(self, client: Client) -> None:
        self.admit_user(client)
        own = client.key and client.key.requests_per_minute
        self._take(client.name, own or self._limits.requests_per_minute, "key")

    def admit_user(self, client: Client) -> None:
        if client.stated and (limit := self._limits.user_requests_per_minute):
            self._take((client.stated.user, client.stated.tenant), limit, "user")

    def _take(self, who: Hashable, limit: int, kind: str) -> None:
        now = time.monotonic()
        # A bucket that has rested for a minute is full, which is the same as absent.
        while self._buckets and next(iter(self._buckets.values()))[1] < now - 60:
            self._buckets.popitem(last=False)
        left, then = self._buckets.get(who, (limit, now))
        if (left := min(limit, left + (now - then) * limit / 60)) < 1:
            message = f"This {kind} is past its limit of {limit:,} requests a minute."
            raise Refusal(429, "rate_limit_exceeded", message, (1 - left) * 60 / limit)
        self._buckets[who] = left - 1, now
        self._buckets.move_to_end(who)
