"""One model behind the gateway. Every call to it is ruled, budgeted, retried, cached and reported here."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Any, Self, cast

import dspy
from dspy import lm15
from dspy._vendor.lm15.serde import request_to_dict

from honed.core.budget import Attempt
from honed.core.files import digest
from honed.core.run import Event, Usage, current_run, running
from honed.models.embedded.batching import SIZE as BATCH
from honed.models.engine import Engine, text_of
from honed.models.entry import ModelEntry, Price
from honed.models.errors import ModelBusy, ModelError, ModelTimeout, ModelUnavailable, PromptTooLong
from honed.models.finder import Finder
from honed.models.lending import DriversEngine, answered_by_driver
from honed.models.media import without_pixels
from honed.models.mimic import CHARACTERS_A_TOKEN, Mimic
from honed.models.opening import open_engine
from honed.models.pacing import Pace
from honed.models.sight import admitted
from honed.models.streaming import Tap, taken_tap
from honed.models.tokens import most_tokens
from honed.models.veil import Veil

Timed = Callable[[lm15.Request], tuple[lm15.Response, float]]

_opening = threading.RLock()


class Metered:
    """A DSPy engine around the real one."""

    def __init__(self, entry: ModelEntry, rules: str = "", *, gauged: bool = False) -> None:
        """With `gauged`, each call reports the model's confidence, if it can. An embedded one always does."""
        self.entry = entry
        self.finder: Finder | None = None
        """Of the personal data that a remote model is not to see."""
        self._rules, self._gauged = rules, (gauged or entry.embedded) and entry.logprobs
        self._slots = threading.BoundedSemaphore(BATCH if entry.embedded else entry.concurrency)
        self._running: list[object] = []
        self._pace = Pace(entry.rpm, entry.tpm)
        self._identity: str | None = None

    @property
    def concurrency(self) -> int:
        if self.entry.embedded:
            return BATCH if getattr(self.engine, "batches", False) else 1
        return self.entry.concurrency

    def mimic(self, labels: Mapping[str, Sequence[str]]) -> None:
        """From now on, stand in for the model, for a dry run."""
        self.engine, self._pace = Mimic(self.entry, self.engine, labels), Pace(None, None)

    def assume_identity(self, identity: str) -> None:
        self._identity = identity

    def open(self) -> Engine:
        """Now, and not at the first call."""
        return self.engine

    @cached_property
    def engine(self) -> Engine:
        if current_run().driver and not self.entry.embedded:
            return cast(Engine, DriversEngine(self.entry.name))
        with _opening:
            return open_engine(self.entry)

    @cached_property
    def price(self) -> Price | None:
        """None when calls may cost money and nobody knows how much."""
        if self.entry.price or not self.entry.paid:
            return self.entry.price or Price(input=0, output=0)
        from honed.models.listing import listed_price

        return listed_price(self.entry)

    @property
    def supports_function_calling(self) -> bool:
        return self.engine.supports_function_calling

    @property
    def supports_response_schema(self) -> bool:
        return self.engine.supports_response_schema

    @property
    def supported_params(self) -> set[str]:
        # Without a schema DSPy would ask for "any JSON", which some providers refuse. The prompt asks for JSON anyway.
        return {"response_format"} if self.supports_response_schema else set()

    def identity(self) -> str:
        """A name for what really answers. The first use shows that the model works, with one short call if remote."""

        def ask() -> lm15.Response:
            hello = lm15.Request(self.entry.name, (lm15.Message.user("Say OK."),), config=lm15.Config(max_tokens=16))
            try:
                with running(sink=None):
                    return self._call(self.prepared(hello))
            except ModelError as error:
                raise ModelUnavailable(str(error)) from None

        with _opening:
            if self._identity is None:
                entry = self.entry
                self._identity = digest([entry.name, entry.url, entry.options, self.engine.identify(ask)])
        return self._identity

    def complete(self, request: lm15.Request) -> lm15.Response:
        request = admitted(request, self)
        tap, finder = None if request.tools else taken_tap(), self.finder
        if not finder or self.entry.embedded:
            return self.answer(request, tap)
        veil = Veil(request, finder, self._rules)
        if tap:
            tap.restore = veil.restore_begun
        return veil.restore(self.answer(veil.request, tap))

    def answer(self, request: lm15.Request, tap: Tap | None, worker: Timed | None = None) -> lm15.Response:
        """Events and stored replies have the request as it is sent, and the reply as it came.

        A cluster's `worker` runs the model in place of this process.
        """
        run, started, clock = current_run(), time.time(), time.perf_counter()
        run.check()
        if run.driver:
            return answered_by_driver(self.entry.name, request)
        wants_logprobs, request = request.config.logprobs is not None, self.prepared(request)
        asked, key, stored, new = request_to_dict(without_pixels(request)), None, None, True
        if run.tab:
            # A sampled reply is meant to differ each time, unless it is numbered, and a timed one has to be real.
            numbered = [sample] if (sample := dspy.settings.get("honed_sample")) else []
            shared = run.memo is not None and bool(numbered or not request.config.temperature)
            key = run.tab.key(digest([self.identity(), asked, *numbered]), shared=shared)
            new = run.tab.admit(key, run.budget.limits.calls if run.budget else math.inf)
            stored = run.tab.recall(key)
        response, own_seconds = stored or (self._run_by(worker, request) if worker else self.timed(request, tap))
        seconds, usage = time.perf_counter() - clock, self._usage(request, response)
        if stored or (self.entry.embedded and own_seconds < seconds / 2):
            run.replayed(self.entry.name, own_seconds - seconds)
        if key and not stored:
            run.tab.remember(key, response, own_seconds)
        said = text_of([part for part in response.message.parts if part.type in ("text", "tool_call")])
        tokens = response.logprobs or ()
        sure = math.exp(fmean(each.logprob for each in tokens)) if tokens and self._gauged else None
        openings = {each.token: math.exp(each.logprob) for first in tokens[:1] for each in first.top}
        run.emit(Event("lm", self.entry.name, started, seconds, asked, said, usage, not new, sure, openings))
        if not self.entry.embedded and response.finish_reason == "length":
            # DSPy would repair the half-written reply and pass it off as the answer.
            raise ModelError(
                f"{self.entry.name} was cut off after {usage.output_tokens} tokens. Raise max_tokens in its entry."
            )
        return response if wants_logprobs else replace(response, logprobs=None)

    def stream(self, request: lm15.Request) -> Iterator[Any]:
        yield from lm15.response_to_events(self.complete(request))

    def prepared(self, request: lm15.Request) -> lm15.Request:
        """The request with the rules, and a cap on its reply."""
        system = "\n".join(filter(None, [self._rules, text_of(request.system or "")])) or None
        limit = request.config.max_tokens or self.entry.max_tokens or self.engine.max_tokens
        config = replace(request.config, max_tokens=limit)
        if (
            self._gauged
            and config.logprobs is None
            and not request.tools
            and getattr(self.engine, "has_logprobs", True)
        ):
            config = replace(config, logprobs=0)
        return replace(request, system=system, config=config)

    def timed(self, request: lm15.Request, tap: Tap | None) -> tuple[lm15.Response, float]:
        """The reply, and the time that it would have taken alone: in a batch, each request has a share of it."""
        self._running.append(request)
        clock, before = time.perf_counter(), len(self._running)
        try:
            response = self._call(request, tap)
            sharing = (before + len(self._running)) / 2 if self.entry.embedded else 1
            return response, (time.perf_counter() - clock) / sharing
        finally:
            self._running.pop()

    def _run_by(self, worker: Timed, request: lm15.Request) -> tuple[lm15.Response, float]:
        with self._reserved(request) as attempt:
            response, seconds = worker(request)
            attempt.usd = self._usage(request, response).usd
        return response, seconds

    def _reserved(self, request: lm15.Request) -> AbstractContextManager[Attempt]:
        budget = current_run().budget
        worst = self.price.of(most_tokens(request), request.config.max_tokens) if self.price else 0.0
        return budget.attempt(worst) if budget else nullcontext(Attempt(worst))

    def _call(self, request: lm15.Request, tap: Tap | None = None) -> lm15.Response:
        return self._pace.retrying(lambda: self._attempt(request, tap), self.entry.retries)

    def _attempt(self, request: lm15.Request, tap: Tap | None) -> lm15.Response:
        context = self.entry.context
        self._pace.wait(most_tokens(request) / CHARACTERS_A_TOKEN if self.entry.tpm else 0)
        with self._slots, self._reserved(request) as attempt:
            try:
                response = self.engine.complete(request, tap.write if tap else None)
            except ModelError as error:
                # A refused request is not billed. One that timed out or broke off may have been.
                if not isinstance(error, ModelTimeout):
                    attempt.usd = 0.0
                if tap and tap.shown and isinstance(error, ModelBusy):
                    raise ModelError(f"{error} Part of its reply was shown, so it is not asked again.") from None
                raise
            attempt.usd = self._usage(request, response).usd
        # Some servers cut a prompt to their context size and say nothing.
        if context and (response.usage.input_tokens or 0) >= context - 1:
            raise PromptTooLong(self.entry.name, f"it fills the context of {context} tokens")
        return response

    def _usage(self, request: lm15.Request, response: lm15.Response) -> Usage:
        read, written = response.usage.input_tokens, response.usage.output_tokens
        # What a server does not report is charged at its worst.
        billed = (
            most_tokens(request) if read is None else read,
            request.config.max_tokens if written is None else written,
        )
        return Usage(1, read or 0, written or 0, self.price.of(*billed) if self.price else 0.0)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class AsyncMetered:
    """The same calls for `acall`, each in a thread."""

    def __init__(self, metered: Metered) -> None:
        self._metered = metered

    async def complete(self, request: lm15.Request) -> lm15.Response:
        return await asyncio.to_thread(self._metered.complete, request)
