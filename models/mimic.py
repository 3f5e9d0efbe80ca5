"""A stand-in for a model in a dry run. It gives replies of the right shape, and counts what real ones would take."""

import json
import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import dspy
from dspy import lm15

from honed.core.files import digest
from honed.core.run import Usage, current_run
from honed.models.embedded.fields import FieldFiller
from honed.models.engine import Engine, Write, reply, schema_of, turns
from honed.models.entry import ModelEntry
from honed.models.media import IMAGE_TOKENS, images_in, without_pixels

REMOTE_SECONDS = 1.5
"""What a remote call is taken to last, as none is made to find out."""
CHARACTERS_A_TOKEN = 4

_SAMPLES = 4
_UNLABELLED_WORDS = 25
_WRITING = 8
"""How many times as long as reading a token it takes to write one."""


class Mimic:
    supports_response_schema = True

    def __init__(self, entry: ModelEntry, real: Engine, labels: Mapping[str, Sequence[str]]) -> None:
        """`labels` are real values of output fields. An embedded model is really called a few times, to time it."""
        self._entry, self._real, self._labels = entry, real, labels
        self._rates: list[float] = []
        self._lock, self.used = threading.Lock(), Usage()
        self.max_tokens, self.context = real.max_tokens, real.context
        self.supports_function_calling = not entry.embedded

    @property
    def sees(self) -> bool:
        return getattr(self._real, "sees", False)

    def identify(self, ask: Callable[[], lm15.Response]) -> str:
        return "mimic" if self._entry.embedded else ask().model

    def count(self, text: str) -> int:
        return self._real.count(text)

    def need(self, request: lm15.Request) -> int:
        return self._real.need(request)

    def complete(self, request: lm15.Request, write: Write | None = None) -> lm15.Response:
        offered = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
        prompt = json.dumps([turns(without_pixels(request)), offered], ensure_ascii=False)
        chance = random.Random(digest(prompt) if not request.config.temperature else None)
        if sample := dspy.settings.get("honed_sample"):
            chance.seed(digest([prompt, sample]))
        schema, tool = schema_of(request), _tool_to_call(request)

        def words(cue: str = "") -> str:
            """For the field that the cue ends with. With no cue, there is only one."""
            name = cue.rpartition("\n")[2].rstrip(":").lower().replace(" ", "_")
            if pool := self._labels.get(name) if cue else next(iter(self._labels.values()), None):
                return chance.choice(pool)
            return " ".join(f"w{chance.randrange(100)}" for _ in range(_UNLABELLED_WORDS))

        wanted = tool.parameters if tool else schema
        filled = wanted and FieldFiller(words, lambda _, options: chance.randrange(len(options)), wanted).fill(wanted)
        text = json.dumps(filled) if wanted else words()
        read, written = len(prompt) // CHARACTERS_A_TOKEN, len(text) // CHARACTERS_A_TOKEN + 1
        read += IMAGE_TOKENS * len(images_in(request))
        response = reply(request, text, input_tokens=read, output_tokens=written, logprob=-chance.random())
        with self._lock:
            self.used += Usage(1, read, written)
        run, seconds = current_run(), self._seconds(request, read + _WRITING * written)
        run.replayed(self._entry.name, seconds * (1 if self._entry.embedded else self._entry.concurrency))
        if run.budget:
            run.budget.skip(seconds)
        if tool:
            return replace(
                response, message=lm15.Message("assistant", (lm15.ToolCallPart("1", tool.name, filled or {}),))
            )
        return response

    def _seconds(self, request: lm15.Request, work: int) -> float:
        entry = self._entry
        if not entry.embedded:
            return max(REMOTE_SECONDS / entry.concurrency, 60 / entry.rpm if entry.rpm else 0)
        if len(self._rates) < _SAMPLES:
            clock = time.perf_counter()
            self._real.complete(request)
            self._rates.append((time.perf_counter() - clock) / work)
            return 0.0
        return work * sorted(self._rates)[_SAMPLES // 2 - 1]


def _tool_to_call(request: lm15.Request) -> lm15.FunctionTool | None:
    """One call, and then the end, which for a stock `dspy.ReAct` is a call too."""
    if any(message.role == "tool" for message in request.messages):
        return next((tool for tool in request.tools if tool.name == "submit"), None)
    return next(iter(request.tools), None)
