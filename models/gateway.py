"""The gateway: the one way from a program to its language models."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, Literal, Self

import dspy
from pydantic import BaseModel, ConfigDict

from honed.core.errors import InputError, Refused
from honed.models.compact import CompactAdapter
from honed.models.embedded.store import converted
from honed.models.entry import ModelEntry
from honed.models.metered import AsyncMetered, Metered

AdapterName = Literal["compact", "json"]


class Binding(BaseModel):
    """Which model a predictor uses, and how it is prompted. It names the model and holds nothing of it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str
    adapter: AdapterName


class Gateway:
    def __init__(self, entries: Sequence[ModelEntry], rules: str = "") -> None:
        self.models = {entry.name: Metered(entry, rules) for entry in entries}
        if len(self.models) < len(entries):
            raise InputError("Two models have the same name. List each one once.")
        self._lms = {
            name: dspy.LM(name, engine=model, async_engine=AsyncMetered(model), cache=False, num_retries=0)
            for name, model in self.models.items()
        }

    @property
    def bindings(self) -> list[Binding]:
        """Every way to bind a predictor, the default first."""
        adapters: dict[bool, list[AdapterName]] = {True: ["compact"], False: ["json", "compact"]}
        return [
            Binding(model=name, adapter=adapter)
            for name, model in self.models.items()
            for adapter in adapters[model.entry.embedded]
        ]

    @property
    def concurrency(self) -> int:
        """How many rows are worth running at once."""
        return max((model.entry.concurrency for model in self.models.values() if not model.entry.embedded), default=1)

    def pinned(self) -> list[ModelEntry]:
        """The entries, with each embedded model held to the revision now in use."""
        return [
            entry.model_copy(update={"revision": converted(entry.model, "lm", entry.revision).revision})
            if entry.embedded
            else entry
            for entry in (model.entry for model in self.models.values())
        ]

    def lm(self, name: str) -> dspy.LM:
        return self._lms[name]

    def serving(self) -> AbstractContextManager[None]:
        """Send the predictors called inside this block through the gateway. No global setting changes."""
        # DSPy's histories would keep every caller's prompts in memory.
        first = next(iter(self._lms.values()), None)
        return dspy.context(lm=first, adapter=self._dispatcher, disable_history=True)

    @cached_property
    def _dispatcher(self) -> "Dispatcher":
        return Dispatcher(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class Dispatcher(dspy.Adapter):
    """Reads the calling predictor's binding, and hands the call to that model and adapter."""

    def __init__(self, gateway: Gateway) -> None:
        super().__init__()
        self._gateway = gateway
        self._adapters = {"compact": CompactAdapter(), "json": dspy.JSONAdapter()}

    def __call__(self, lm: dspy.BaseLM, lm_kwargs: dict[str, Any], *args: Any, **kwargs: Any) -> list[dict[str, Any]]:
        if not isinstance(lm.engine, Metered):
            raise Refused(
                f"The program sets its own LM ({lm.model}), which no budget or rule would reach. "
                "Remove it from the code and list it under models."
            )
        binding = getattr(dspy.settings.caller_modules[-1], "binding", None) or self._gateway.bindings[0]
        # dspy.BestOfN and the optimizers ask for variety through a copy of the LM.
        sampling = {name: value for name, value in lm.kwargs.items() if value is not None}
        return self._adapters[binding.adapter](self._gateway.lm(binding.model), sampling | lm_kwargs, *args, **kwargs)

    async def acall(self, *args: Any, **kwargs: Any) -> list[dict[str, Any]]:
        return await asyncio.to_thread(self, *args, **kwargs)
