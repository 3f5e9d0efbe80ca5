"""The engine for decoder-only chat models: prefix caching, batching, and replies held to a schema."""

import re
import time
from collections.abc import Callable
from functools import cached_property
from statistics import fmean

import numpy as np
from dspy import lm15
from jinja2.sandbox import ImmutableSandboxedEnvironment
from llguidance import LLTokenizer
from tokenizers import Tokenizer

from honed.models.embedded.decoder import Decoder, State
from honed.models.embedded.grammar import Grammar
from honed.models.embedded.store import Converted
from honed.models.engine import Write, before_any_stop, before_stop, likeliest, log_softmax, reply, schema_of, turns
from honed.models.errors import ModelError, PromptTooLong

CLOSING_TOKENS = 128
"""Extra room in which a structured reply that ran too long is brought to a valid end."""


class ChatEngine:
    max_tokens = 256
    batches = True
    supports_function_calling = False
    supports_response_schema = True

    def __init__(self, model: Converted) -> None:
        facts = model.facts()
        self._model = model
        self.context: int = facts["context"]
        self._decoder = Decoder(model.folder)
        self._tokenizer = Tokenizer.from_file(str(model.folder / "tokenizer.json"))
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        names = {**facts["special_tokens"], "raise_exception": _refuse, "strftime_now": time.strftime}
        self._template = environment.from_string(facts["template"], globals=names)
        special = [token.content for token in self._tokenizer.get_added_tokens_decoder().values() if token.special]
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")

    def identify(self, ask: Callable[[], lm15.Response]) -> str:
        return f"{self._model.revision}/{self._model.facts()['precision']}"

    def count(self, text: str) -> int:
        return len(self._tokens(self._defused(text)))

    def need(self, request: lm15.Request) -> int:
        return len(self._render(turns(request))) + self._reply_room(request)[1]

    def complete(self, request: lm15.Request, write: Write | None = None) -> lm15.Response:
        prefix, rest = self._prompt(turns(request))
        length, schema = len(prefix) + len(rest), schema_of(request)
        _, room = self._reply_room(request)
        if length + room > self.context:
            raise PromptTooLong(request.model, f"{length} tokens and {room} for the reply, of {self.context}")
        grammar = Grammar(self._grammar_tokenizer, schema) if schema else None
        opening, logprobs = grammar.forced() if grammar else [], list[float]()
        with self._decoder.reading(prefix, rest + opening, max(room - len(opening), 0)) as state:
            openings = [] if grammar else likeliest(state.logits, self._tokenizer.decode)
            tokens, finished = self._generate(state, opening, grammar, request, logprobs, write)
        text = self._tokenizer.decode(tokens)
        text = text if schema else before_stop(text, request)
        return reply(
            request,
            text,
            input_tokens=length,
            output_tokens=len(tokens),
            finished=finished,
            cached=state.reused,
            logprob=fmean(logprobs or [0.0]),
            openings=openings,
        )

    def _prompt(self, messages: list[dict[str, str]]) -> tuple[list[int], list[int]]:
        """The prompt's tokens, split before the last message: what comes earlier is the same from call to call."""
        whole, blank = self._render(messages), self._render([*messages[:-1], {**messages[-1], "content": "\0"}])
        shared = next((at for at, (a, b) in enumerate(zip(whole, blank, strict=False)) if a != b), 0)
        return whole[:shared], whole[shared:]

    def _render(self, messages: list[dict[str, str]]) -> list[int]:
        chat = [{**message, "content": self._defused(message["content"])} for message in messages]
        return self._tokens(self._template.render(messages=chat, add_generation_prompt=True, enable_thinking=False))

    def _defused(self, text: str) -> str:
        # A zero-width space keeps "<|im_end|>" in a document from ending the turn.
        return self._special.sub(lambda found: f"{found[0][0]}\u200b{found[0][1:]}", text)

    def _tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def _reply_room(self, request: lm15.Request) -> tuple[int, int]:
        """The tokens that a reply should keep to, and those that it may take."""
        limit = request.config.max_tokens or self.max_tokens
        return limit, limit + (CLOSING_TOKENS if schema_of(request) else 0)

    def _generate(
        self,
        state: State,
        opening: list[int],
        grammar: Grammar | None,
        request: lm15.Request,
        logprobs: list[float],
        write: Write | None,
    ) -> tuple[list[int], bool]:
        tokens, (limit, room) = list(opening), self._reply_room(request)
        temperature, random = request.config.temperature, np.random.default_rng(request.config.seed)
        while not (grammar and grammar.complete):
            logits = grammar.restrict(state.logits, len(tokens) >= limit) if grammar else state.logits
            token = int(np.argmax(logits / temperature + random.gumbel(size=len(logits)) if temperature else logits))
            if request.config.logprobs is not None:
                logprobs.append(float(log_softmax(logits)[token]))
            if token in self._decoder.end_tokens:
                break
            step = [token]
            if grammar:
                grammar.take(token)
                step += grammar.forced()
            tokens += step
            if grammar and grammar.complete:
                break
            if not grammar and any(stop in self._tokenizer.decode(tokens) for stop in request.config.stop):
                break
            if len(tokens) >= room:
                return tokens, False
            if write:
                # The first bytes of a character decode as the replacement mark.
                begun = self._tokenizer.decode(tokens).rstrip("\ufffd")
                with state.aside():
                    write(begun if grammar else before_any_stop(begun, request))
            state.append(step)
        return tokens, len(tokens) <= limit

    @cached_property
    def _grammar_tokenizer(self) -> LLTokenizer:
        decoder = self._decoder
        return LLTokenizer(self._tokenizer.to_str(), n_vocab=decoder.vocabulary_size, eos_token=decoder.end_tokens)


def _refuse(message: str) -> None:
    raise ModelError(f"The model's chat template refuses this prompt: {message}")
