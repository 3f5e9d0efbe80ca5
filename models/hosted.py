"""The engine for hosted providers and OpenAI-compatible servers, through DSPy's own clients."""

import json
import re
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from typing import Any

import dspy
from dspy import lm15
from dspy._vendor.lm15.result import StreamAccumulator
from dspy.clients import execution
from dspy.clients.engines.lm15_engine import LM15Engine, timeouts_for
from dspy.clients.engines.stream_guard import checked_stream
from dspy.clients.errors import wrap_error
from dspy.utils import exceptions

from honed.core.errors import describe
from honed.models.engine import Write
from honed.models.entry import ModelEntry
from honed.models.errors import (
    BrokeOff,
    ModelBusy,
    ModelError,
    ModelTimeout,
    ModelUnavailable,
    ModelUnreachable,
    PromptTooLong,
)
from honed.models.listing import listed_context, listed_vision
from honed.models.relay import relayed
from honed.models.tokens import estimate, estimated_need

OVERFLOW = re.compile(r"context[ _](size|length|window)|prompt (is )?too long|maximum model length", re.IGNORECASE)
"""How llama.cpp, vLLM, Ollama and others word an overflow. DSPy knows only OpenAI's and Anthropic's."""

SERVER_CONTEXT, UNLISTED_CONTEXT = 4096, 32_768
"""Cautious guesses: for a server of one's own, and for a provider's model that DSPy's list lacks."""
SERVER_REPLY = 1024

# A server named by `url` is never sent the provider's key from the environment unless `key_env` asks for it.
_NO_KEY = "none"

_STREAM = re.compile(r"\bstream", re.IGNORECASE)
_FAILURES = (lm15.LM15Error, exceptions.LMError, ImportError)
_LASTING = (
    exceptions.LMAuthError,
    exceptions.LMBillingError,
    exceptions.LMConfigurationError,
    exceptions.LMUnsupportedModelError,
    ImportError,
)


class HostedEngine:
    max_tokens = 4096
    supports_function_calling = True
    supports_response_schema = True
    has_logprobs = True
    count = staticmethod(estimate)

    def __init__(self, entry: ModelEntry) -> None:
        self._entry = entry
        self._key = entry.key() or (_NO_KEY if entry.url else None)
        self._where = f"{entry.name} at {entry.url}" if entry.url else entry.name
        self._streams = True
        self._client: dspy.LM | LM15Engine
        if entry.provider == "server":
            # The vLLM dialect is the plainest chat API, and the engine below dspy.LM passes any option through.
            self._model = f"vllm:{entry.model}"
            self.max_tokens, self.context = SERVER_REPLY, entry.context or SERVER_CONTEXT
            config = lm15.RouterConfig(
                api_keys={"vllm": self._key}, base_urls={"vllm": entry.url}, timeouts=timeouts_for(entry.timeout)
            )
            self._client = LM15Engine(config)
            self._defaults = lm15.Config(extensions=dict(entry.options) or None)
        else:
            self._connect_provider(entry)
            self.context = entry.context or listed_context(entry.name) or UNLISTED_CONTEXT

    def _connect_provider(self, entry: ModelEntry) -> None:
        from dspy.clients.requests import build_request

        address: dict[str, Any] = {"api_key": self._key, "api_base": entry.url}
        try:
            lm = dspy.LM(
                entry.name,
                # Servers that stand in for OpenAI seldom have its Responses API.
                model_type="chat" if entry.url else "auto",
                cache=False,
                num_retries=0,
                timeout=entry.timeout,
                **{name: value for name, value in address.items() if value},
                **entry.options,
            )
            self._defaults = build_request(lm, "-").config
            self.supports_response_schema = lm.supports_response_schema or entry.provider == "openai"
            self.has_logprobs = entry.provider == "openai" and not lm.supports_reasoning
            if entry.provider == "openai" and lm.supports_reasoning:
                # Hidden reasoning counts towards the reply.
                self.max_tokens = 16_000
        except Exception as error:
            cause = (
                "DSPy reaches such a provider only with litellm installed"
                if isinstance(error, ImportError)
                else describe(error)[:200]
            )
            raise ModelUnavailable(
                f'"{entry.name}" cannot be used ({cause}). A model that runs in process is named '
                "local/<hub id>, and one on a server of your own server/<name>."
            ) from error
        self._model, self._client = entry.name, lm

    @property
    def sees(self) -> bool:
        return self._entry.provider != "server" and listed_vision(self._entry.name)

    def identify(self, ask: Callable[[], lm15.Response]) -> str:
        return ask().model

    def need(self, request: lm15.Request) -> int:
        # A server of one's own turns the schema into a grammar, which takes no tokens.
        return estimated_need(request, schema=self._entry.provider != "server")

    def complete(self, request: lm15.Request, write: Write | None = None) -> lm15.Response:
        unset = lm15.Config()
        asked = {name: getattr(request.config, name) for name in unset.__dataclass_fields__}
        config = replace(self._defaults, **{name: v for name, v in asked.items() if v != getattr(unset, name)})
        if config.extensions:
            # An entry's option would be written over the request's own, and every sample of a vote be the same.
            given = {name for name in ("temperature", "seed") if asked[name] is not None}
            config = replace(config, extensions={k: v for k, v in config.extensions.items() if k not in given} or None)
        if self._entry.provider == "anthropic" and config.cache is None:
            # Others cache a shared prefix unasked. Here it has to be marked, at the last message that calls share.
            last = len(request.messages) - 2
            config = replace(config, cache=lm15.CacheConfig(prefix_until_index=last if last >= 0 else None))
        request, client = replace(request, model=self._model, config=config), self._client
        try:
            # The gateway's own LM has already reported this call to DSPy's listeners.
            with dspy.context(callbacks=[], disable_history=True, usage_tracker=None, send_stream=None):
                if write and self._streams and (events := self._events(request)):
                    return self._follow(request, events, write)
                return client.complete(request) if isinstance(client, LM15Engine) else client(request)
        except ModelError:
            raise
        except _FAILURES as error:
            raise self._translate(error) from None

    def _events(self, request: lm15.Request) -> Generator[Any, None, None] | None:
        backend = self._client
        if isinstance(backend, dspy.LM):
            # dspy.LM streams only into an event loop, so it is asked for the engine that it would use.
            backend, _ = execution._engine(backend, execution.prepare(backend, request, {}), False)
            if not isinstance(backend, LM15Engine) and backend.model_type != "chat":
                return None
        return checked_stream(backend.stream(request))

    def _follow(self, request: lm15.Request, source: Generator[Any, None, None], write: Write) -> lm15.Response:
        whole, begun = StreamAccumulator(request), False
        try:
            with closing(relayed(source)) as events:
                for event in events:
                    whole.push(event)
                    begun |= event.type == "delta"
                    if event.type == "delta" and event.delta.type == "text":
                        # Adapters differ in how they join a reply's parts, so any later ones wait for the end.
                        write("".join(whole.text_parts[min(whole.text_parts)]))
        except (*_FAILURES, json.JSONDecodeError) as error:
            if begun or isinstance(error, json.JSONDecodeError):
                raise BrokeOff(self._where, self._detail(error)) from None
            if isinstance(error, lm15.StreamAssemblyError):
                # It answered, but with no stream.
                self._streams = False
                raise BrokeOff(self._where) from None
            if getattr(error, "status", None) in (400, 422) and _STREAM.search(self._detail(error)):
                self._streams = False
                raise ModelBusy(f"{self._where} does not stream: {self._detail(error)}", retry_after=0) from None
            raise
        return whole.response()

    def _detail(self, error: BaseException) -> str:
        detail = " ".join(str(getattr(error, "message", error)).split("\n\n")[0].split())
        return (detail if self._key in (None, _NO_KEY) else detail.replace(self._key, "***"))[:300]

    def _translate(self, failure: Exception) -> ModelError:
        entry, where, error = self._entry, self._where, wrap_error(failure, model=self._model)
        detail, status = self._detail(error), getattr(error, "status", None)
        if isinstance(error, exceptions.ContextWindowExceededError) or (status != 429 and OVERFLOW.search(detail)):
            return PromptTooLong(entry.name, detail)
        if isinstance(error, _LASTING) or status == 404:
            return ModelUnavailable(f"{where} cannot be used: {detail}")
        if isinstance(error, exceptions.LMTransportError):
            if "read timed out" in detail:
                return ModelTimeout(f"{where} did not answer within {entry.timeout:g} seconds.")
            return ModelUnreachable(f"{where} cannot be reached: {detail}")
        if exceptions.is_retryable_lm_error(error):
            return ModelBusy(f"{where} did not answer: {detail}", retry_after=getattr(error, "retry_after", None))
        return ModelError(f"{where} refused the request: {detail}")
