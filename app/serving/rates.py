"""Limits on requests a minute, over all the processes that share a store."""

import asyncio
import math
import time
from collections import OrderedDict
from dataclasses import dataclass, field

import sqlalchemy as sql

from honed.app.serving.keys import Client
from honed.app.serving.refusals import Refusal
from honed.app.serving.settings import Limits
from honed.core.files import digest
from honed.core.progress import log
from honed.tools.database import Database, StoreError, settings_table

FORMAT = 1
DRAWS = 100
"""A process draws this fraction of a limit at a time, so that under a high one few requests wait for the store."""
PATIENCE, ALONE_SECONDS = 3.0, 10.0
"""When the store has not answered within the first, a process counts on its own for the second."""

_tables = sql.MetaData()
SETTINGS = settings_table("honed_rates_settings", _tables)
BUCKETS = sql.Table(
    "honed_rates",
    _tables,
    sql.Column("id", sql.String(32), primary_key=True),
    sql.Column("full_at", sql.Double, nullable=False, index=True),
)


def _drawn(full_at: float, limit: int, wanted: int) -> tuple[int, float]:
    """A bucket holds a minute's requests, and is known by when it will be full. How many it gives, and that time."""
    start = max(full_at, now := time.time())
    given = max(min(wanted, math.floor(limit - (start - now) * limit / 60 + 1e-3)), 0)
    return given, start + given * 60 / limit


class Ledger(Database):
    noun, format, tables = "rates", FORMAT, (BUCKETS, SETTINGS)
    unused = "No workers have served here"

    def draw(self, key: str, limit: int) -> tuple[int, float]:
        with self.transaction(alone=True) as database:
            before = database.scalar(sql.select(BUCKETS.c.full_at).filter_by(id=key))
            given, full_at = _drawn(before or 0, limit, max(limit // DRAWS, 1))
            database.execute(BUCKETS.delete().where((BUCKETS.c.id == key) | (BUCKETS.c.full_at < time.time())))
            database.execute(BUCKETS.insert(), {"id": key, "full_at": full_at})
        return given, full_at


@dataclass
class _Bucket:
    full_at: float = 0
    in_hand: int = 0
    used: float = 0
    drawing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Rates:
    """For the event loop's thread only."""

    def __init__(self, name: str, limits: Limits, ledger: Ledger | None) -> None:
        self._name, self._limits, self._ledger, self._alone_until = name, limits, ledger, 0.0
        self._buckets: OrderedDict[tuple[str | None, ...], _Bucket] = OrderedDict()

    async def admit(self, client: Client) -> None:
        await self.admit_user(client)
        own = client.key and client.key.requests_per_minute
        await self._take(("key", client.name), own or self._limits.requests_per_minute)

    async def admit_user(self, client: Client) -> None:
        if client.stated and (limit := self._limits.user_requests_per_minute):
            await self._take(("user", client.stated.user, client.stated.tenant), limit)

    async def _take(self, who: tuple[str | None, ...], limit: int) -> None:
        now = time.monotonic()
        # A bucket that has rested for a minute is full, which is the same as absent.
        while self._buckets and next(iter(self._buckets.values())).used < now - 60:
            self._buckets.popitem(last=False)
        self._buckets[who] = bucket = self._buckets.pop(who, None) or _Bucket()
        bucket.used = now
        async with bucket.drawing:
            # Others can only have emptied it further, so a refusal needs no visit to the store.
            if not bucket.in_hand and _drawn(bucket.full_at, limit, 1)[0]:
                bucket.in_hand, bucket.full_at = await self._shared(who, limit) or _drawn(bucket.full_at, limit, 1)
            if not bucket.in_hand:
                message = f"This {who[0]} is past its limit of {limit:,} requests a minute."
                wait = bucket.full_at - time.time() - 60 + 60 / limit
                raise Refusal(429, "rate_limit_exceeded", message, max(wait, 1))
            bucket.in_hand -= 1

    async def _shared(self, who: tuple[str | None, ...], limit: int) -> tuple[int, float] | None:
        """None without a store to ask. A program that needs none is still served while it is down."""
        if not self._ledger or time.monotonic() < self._alone_until:
            return None
        try:
            async with asyncio.timeout(PATIENCE):
                return await asyncio.to_thread(self._ledger.draw, digest([self._name, who]), limit)
        except (StoreError, TimeoutError) as error:
            if time.monotonic() >= self._alone_until:
                log.warning("For now, this process counts requests on its own. %s", str(error) or "The store is slow.")
            self._alone_until = time.monotonic() + ALONE_SECONDS
            return None
