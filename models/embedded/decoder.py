"""A chat model's attention state on onnxruntime-genai, kept between calls for prompts that start alike."""

import json
from collections import OrderedDict
from pathlib import Path

import numpy as np
import onnxruntime_genai as genai

from honed.core import settings

SLOTS = 4
"""Prefixes kept at once, so that a few predictors can take turns without reading their demos again."""
_SMALLEST_STATE = 1024


class State:
    """The tokens read so far, and the scores for the next one."""

    def __init__(self, model: genai.Model, capacity: int) -> None:
        params = genai.GeneratorParams(model)
        params.set_search_options(max_length=capacity)
        self._generator = genai.Generator(model, params)
        self.capacity = capacity

    def append(self, tokens: list[int]) -> None:
        if tokens:
            self._generator.append_tokens(tokens)

    def rewind(self, length: int) -> None:
        self._generator.rewind_to(length)

    def logits(self) -> np.ndarray:
        return self._generator.get_logits()[0, -1]


class Decoder:
    """Not safe for two threads at once."""

    def __init__(self, folder: Path, context: int) -> None:
        config = genai.Config(str(folder))
        threads = {"intra_op_num_threads": settings.cores()}
        config.overlay(json.dumps({"model": {"decoder": {"session_options": threads}}}))
        self._model = genai.Model(config)
        self._context = context
        self._states: OrderedDict[tuple[int, ...], State] = OrderedDict()
        facts = json.loads((folder / "genai_config.json").read_text(encoding="utf-8"))["model"]
        self.vocabulary_size: int = facts["vocab_size"]
        self.end_tokens: list[int] = np.atleast_1d(facts["eos_token_id"]).tolist()

    def start(self, prefix: list[int], rest: list[int], room: int) -> tuple[State, int]:
        """Read a prompt, leaving room for a reply. Also returns how many tokens did not have to be read again.

        The two parts are always read separately, so a reply does not depend on what was cached.
        """
        needed = len(prefix) + len(rest) + room
        state = self._states.pop(tuple(prefix), None)
        if state and state.capacity >= needed:
            state.rewind(len(prefix))
            reused = len(prefix)
        else:
            if len(self._states) >= SLOTS:
                self._states.popitem(last=False)
            state = State(self._model, min(self._context, max(_SMALLEST_STATE, 1 << needed.bit_length())))
            state.append(prefix)
            reused = 0
        state.append(rest)
        self._states[tuple(prefix)] = state
        return state, reused
