"""The engine for encoder-decoder readers such as flan-t5, on CTranslate2."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from dspy import lm15

from honed.core import settings
from honed.core.run import current_run
from honed.models.embedded.batching import Batcher
from honed.models.embedded.encoders import open_tokenizer
from honed.models.embedded.fields import FieldFiller
from honed.models.embedded.store import Converted
from honed.models.engine import Write, before_stop, likeliest, reply, schema_of, turns
from honed.models.errors import PromptTooLong

_UNKNOWN = "<unk>"
_BATCH_TOKENS = 1024
"""A larger batch is sorted by length and split, since padding costs more than long prompts gain from sharing."""


def open_translator(folder: Path) -> ctranslate2.Translator:
    return ctranslate2.Translator(str(folder), intra_threads=settings.cores())


@dataclass
class _Tally:
    read: int = 0
    written: int = 0
    finished: bool = True
    logprob: float = 0.0
    """The lowest of its pieces' means."""
    openings: Sequence[lm15.TopLogprob] = ()


@dataclass(frozen=True)
class _Writing:
    prompt: list[str]
    limit: int
    temperature: float | None


class Seq2SeqEngine:
    max_tokens = 128
    batches = True
    supports_function_calling = False
    supports_response_schema = True

    def __init__(self, model: Converted) -> None:
        self._model = model
        self.context: int = model.facts()["context"]
        self._translator = open_translator(model.folder)
        self._tokenizer = open_tokenizer(model.folder)
        self._batcher = Batcher(self._translate)

    def identify(self, ask: Callable[[], lm15.Response]) -> str:
        return f"{self._model.revision}/{self._model.facts()['precision']}"

    def count(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=False))

    def need(self, request: lm15.Request) -> int:
        """The reply takes none of the encoder's room, but each field is asked for after those before it."""
        cues = [""]

        def longest(cue: str) -> str:
            cues.append(cue)
            asks_for_a_choice = cue.rpartition("\n")[0].rpartition("\n")[2].startswith("Options: ")
            return "" if asks_for_a_choice else "the, " * ((request.config.max_tokens or self.max_tokens) // 2)

        if schema := schema_of(request):
            FieldFiller(longest, lambda _, options: options.index(max(options, key=len)), schema).fill(schema)
        return len(self._tokenizer.encode(_prompt(request))) + max(map(self.count, cues))

    def complete(self, request: lm15.Request, write: Write | None = None) -> lm15.Response:
        prompt, tally = _prompt(request), _Tally()
        if schema := schema_of(request):
            filler = FieldFiller(
                write=lambda cue: self._write(prompt + cue, request, tally),
                likeliest=lambda cue, options: self._likeliest(prompt + cue, options, request, tally),
                root=schema,
            )
            text = json.dumps(filler.fill(schema), ensure_ascii=False)
        else:
            text = before_stop(self._write(prompt, request, tally), request)
        return reply(
            request,
            text,
            input_tokens=tally.read,
            output_tokens=tally.written,
            finished=tally.finished,
            logprob=tally.logprob,
            openings=() if schema else tally.openings,
        )

    def _write(self, prompt: str, request: lm15.Request, tally: _Tally) -> str:
        limit, temperature = request.config.max_tokens or self.max_tokens, request.config.temperature
        writing = _Writing(self._read(prompt, request, tally), limit, temperature)
        result = self._batcher(writing, (limit, temperature), current_run())
        tokens = result.hypotheses[0]
        tally.logprob = min(tally.logprob, result.scores[0])
        for first in result.logits[0][:1]:
            tally.openings = likeliest(np.array(first).ravel(), self._tokenizer.decode)
        tally.written += len(tokens)
        tally.finished &= len(tokens) < limit
        return _restore_unknown(self._tokenizer.decoder.decode(tokens).strip(), prompt)

    def _translate(self, batch: list[_Writing]) -> list[Any]:
        prompts, limit, temperature = [each.prompt for each in batch], batch[0].limit, batch[0].temperature
        sampling = {"sampling_topk": 0, "sampling_temperature": temperature} if temperature else {}
        return self._translator.translate_batch(
            prompts,
            max_batch_size=_BATCH_TOKENS,
            batch_type="tokens",
            beam_size=1,
            max_input_length=0,
            max_decoding_length=limit,
            return_scores=True,
            return_logits_vocab=True,
            **sampling,
        )

    def _likeliest(self, prompt: str, options: Sequence[str], request: lm15.Request, tally: _Tally) -> int:
        targets = [self._tokens(option, add_special_tokens=False) for option in options]
        source = self._read(prompt, request, tally)
        results = self._translator.score_batch([source] * len(targets), targets, max_input_length=0)
        return int(np.argmax([np.mean(result.log_probs) for result in results]))

    def _read(self, prompt: str, request: lm15.Request, tally: _Tally) -> list[str]:
        tokens = self._tokens(prompt, add_special_tokens=True)
        if len(tokens) > self.context:
            raise PromptTooLong(request.model, f"{len(tokens)} tokens, of {self.context}")
        tally.read += len(tokens)
        return tokens

    def _tokens(self, text: str, add_special_tokens: bool) -> list[str]:
        ids = self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids
        return [self._tokenizer.id_to_token(token) or _UNKNOWN for token in ids]


def _prompt(request: lm15.Request) -> str:
    return "".join(
        f"\nAnswer: {turn['content']}" if turn["role"] == "assistant" else f"\n\n{turn['content']}"
        for turn in turns(request)
    ).strip()


def _restore_unknown(text: str, prompt: str) -> str:
    """Put back the characters that the vocabulary lacks, where the reply quotes the prompt."""
    if _UNKNOWN not in text:
        return text
    lacking = r"(?:[^\x00-\x7f]|[\\{}<^`~])+"
    known = text.split(_UNKNOWN)
    # A reply with nothing known in it would match anywhere.
    quoted = re.search(lacking.join(map(re.escape, known)), prompt) if "".join(known).strip() else None
    return quoted[0] if quoted else text.replace(_UNKNOWN, "\ufffd")
