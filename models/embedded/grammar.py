"""Holding a chat model's tokens to a JSON Schema."""

from typing import Any

import numpy as np
from llguidance import LLMatcher, LLTokenizer

from honed.models.errors import ModelError

_STYLE: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "coerce_one_of": True}


class Grammar:
    """Follows one reply, and says which tokens may come next."""

    def __init__(self, tokenizer: LLTokenizer, schema: dict[str, Any]) -> None:
        self._matcher = LLMatcher(tokenizer, LLMatcher.grammar_from_json_schema(schema, overrides=_STYLE), log_level=0)
        if self._matcher.is_error():
            raise ModelError(f"The output type cannot be enforced: {self._matcher.get_error().splitlines()[0]}")
        self._closers = [tokenizer.tokenize_str(mark)[-1] for mark in ("}", "]", '"', ",")]
        self._size = tokenizer.vocab_size

    @property
    def complete(self) -> bool:
        return self._matcher.is_stopped()

    def forced(self) -> list[int]:
        """Take the tokens over which there is no choice, such as a key. The model only has to read these."""
        tokens = self._matcher.compute_ff_tokens()
        self._matcher.consume_tokens(tokens)
        return tokens

    def restrict(self, logits: np.ndarray, closing: bool) -> np.ndarray:
        """The scores with every token that would break the schema ruled out.

        With `closing`, the reply is out of room, so the choice narrows to whatever ends it soonest.
        """
        bits = np.frombuffer(self._matcher.compute_bitmask(), dtype=np.uint8)
        allowed = np.unpackbits(bits, bitorder="little")[: self._size].astype(bool)
        if closing:
            in_string = allowed[self._closers].all()
            closers = self._closers[2:] if in_string else self._closers
            if (closer := next((token for token in closers if allowed[token]), None)) is not None:
                allowed = np.arange(self._size) == closer
        return np.where(allowed, logits, -np.inf)

    def take(self, token: int) -> None:
        self._matcher.consume_token(token)
