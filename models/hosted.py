"""The engine for hosted providers and OpenAI-compatible servers, through DSPy's own clients."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import dspy
from dspy import lm15
from dspy.clients.backend_selection import resolve
from dspy.clients.engines.lm15_engine import LM15Engine, timeouts_for
from dspy.clients.errors import wrap_error
from dspy.clients.model_metadata import model_info
from dspy.utils import exceptions

from honed.core.errors import describe
from honed.models.entry import ModelEntry, Price
from honed.models.errors import ModelBusy, ModelError, ModelTimeout, ModelUnavailable, ModelUnreachable, PromptTooLong
from honed.models.tokens import estimate, estimated_need

OVERFLOW = re.compile(r"context[ _](size|length|window)|prompt (is )?too long|maximum model length", re.IGNORECASE)
"""How llama.cpp, vLLM, Ollama and others word an overflow. DSPy knows only OpenAI's and Anthropic's."""

SERVER_CONTEXT, UNLISTED_CONTEXT = 4096, 32_768
"""Cautious guesses: for a server of one's own, and for a provider's model that DSPy's list lacks."""
SERVER_REPLY = 1024

# A server named by `url` is never sent the provider's key from the environment unless `key_env` asks for it.
_NO_KEY = "none"

_LASTING = (
    exceptions.LMAuthError,
    exceptions.LMBillingError,
    exceptions.LMConfigurationError,
    exceptions.LMUnsupportedModelError,
    ImportError,
)


def listed_price(entry: ModelEntry) -> Price | None:
    """The provider's price in the list that ships with DSPy."""
    if entry.provider in ("server", "ollama"):
        return None
    info = _listed(entry.name)
    rates: tuple[Any, Any] = info.get("input_cost_per_token"), info.get("output_cost_per_token")
    return None if None in rates else Price(input=rates[0] * 1e6, output=rates[1] * 1e6)


def listed_context(name: str) -> int | None:
    return _listed(name).get("max_input_tokens")


@lru_cache(maxsize=64)
def _listed(name: str) -> dict[str, Any]:
    try:
        route = resolve(dspy.LM(name))
    except lm15.LM15Error:
        return {}
    return model_info(route.provider, route.model)


class HostedEngine:
    max_tokens = 4096
    supports_function_calling = True
    supports_response_schema = True
    has_logprobs = True
    count = staticmethod(estimate)

    def __init__(self, entry: ModelEntry) -> None:
        self._entry = entry
        self._key = entry.key() or (_NO_KEY if entry.url else None)
        self._send: Callable[[lm15.Request], lm15.Response]
        if entry.provider == "server":
            # The vLLM dialect is the plainest chat API, and the engine below dspy.LM passes any option through.
            self._model = f"vllm:{entry.model}"
            self.max_tokens, self.context = SERVER_REPLY, entry.context or SERVER_CONTEXT
            config = lm15.RouterConfig(
                api_keys={"vllm": self._key}, base_urls={"vllm": entry.url}, timeouts=timeouts_for(entry.timeout)
            )
            self._send = LM15Engine(config).complete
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
        self._model, self._send = entry.name, lm

    def identify(self, ask: Callable[[], lm15.Response]) -> str:
        return ask().model

    def need(self, request: lm15.Request) -> int:
        # A server of one's own turns the schema into a grammar, which takes no tokens.
        return estimated_need(request, schema=self._entry.provider != "server")

    def complete(self, request: lm15.Request) -> lm15.Response:
        unset = lm15.Config()
        asked = {name: getattr(request.config, name) for name in unset.__dataclass_fields__}
        config = replace(self._defaults, **{name: v for name, v in asked.items() if v != getattr(unset, name)})
        if self._entry.provider == "anthropic" and config.cache is None:
            # Others cache a shared prefix unasked. Here it has to be marked, at the last message that calls share.
            last = len(request.messages) - 2
            config = replace(config, cache=lm15.CacheConfig(prefix_until_index=last if last >= 0 else None))
        try:
            # The gateway's own LM has already reported this call to DSPy's listeners.
            with dspy.context(callbacks=[], disable_history=True, usage_tracker=None, send_stream=None):
                return self._send(replace(request, model=self._model, config=config))
        except (lm15.LM15Error, exceptions.LMError, ImportError) as error:
            raise self._translate(wrap_error(error, model=self._model)) from None

    def _translate(self, error: Exception) -> ModelError:
        entry = self._entry
        detail = " ".join(str(getattr(error, "message", error)).split("\n\n")[0].split())
        if self._key not in (None, _NO_KEY):
            detail = detail.replace(self._key, "***")
        detail, status = detail[:300], getattr(error, "status", None)
        if isinstance(error, exceptions.ContextWindowExceededError) or (status != 429 and OVERFLOW.search(detail)):
            return PromptTooLong(entry.name, detail)
        where = f"{entry.name} at {entry.url}" if entry.url else entry.name
        if isinstance(error, _LASTING) or status == 404:
            return ModelUnavailable(f"{where} cannot be used: {detail}")
        if isinstance(error, exceptions.LMTransportError):
            if "read timed out" in detail:
                return ModelTimeout(f"{where} did not answer within {entry.timeout:g} seconds.")
            return ModelUnreachable(f"{where} cannot be reached: {detail}")
        if exceptions.is_retryable_lm_error(error):
            return ModelBusy(f"{where} did not answer: {detail}", retry_after=getattr(error, "retry_after", None))
        return ModelError(f"{where} refused the request: {detail}")
