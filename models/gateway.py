"""The gateway: the one way from a program to its language models."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Self

import dspy
from dspy.utils.callback import BaseCallback
from pydantic import BaseModel, ConfigDict

from honed.core.errors import InputError, Refused
from honed.models.acting import ActingAdapter, is_acting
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

    def binding_of(self, predictor: Any) -> Binding:
        return getattr(predictor, "binding", None) or self.bindings[0]

    def lm(self, name: str) -> dspy.LM:
        return self._lms[name]

    def serving(self) -> AbstractContextManager[None]:
        """Send the predictors called inside this block through the gateway. No global setting changes."""
        # DSPy's histories would keep every caller's prompts in memory.
        first = next(iter(self._lms.values()), None)
        return dspy.context(lm=first, adapter=_DISPATCHER, honed_gateway=self, disable_history=True)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class Dispatcher(dspy.Adapter):
    """Reads the calling predictor's binding, and hands the call to that model and adapter."""

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: dict[str, Any], signature: Any, demos: list[Any], inputs: dict[str, Any]
    ) -> list[dict[str, Any]]:
        if not isinstance(lm.engine, Metered):
            raise InputError(_OWN_LM.format(lm.model))
        gateway = dspy.settings.honed_gateway
        binding = gateway.binding_of(dspy.settings.caller_modules[-1])
        if is_acting(signature):
            adapter = ActingAdapter(native=binding.adapter == "json")
        else:
            # JSONAdapter would put its own schema in the place of one that the predictor brings.
            adapter = _ADAPTERS["compact" if "response_format" in lm_kwargs else binding.adapter]
        # dspy.BestOfN and the optimizers ask for variety through a copy of the LM.
        sampling = {name: value for name, value in lm.kwargs.items() if value is not None}
        return adapter(gateway.lm(binding.model), sampling | lm_kwargs, signature, demos, inputs)

    async def acall(self, *args: Any, **kwargs: Any) -> list[dict[str, Any]]:
        return await asyncio.to_thread(self, *args, **kwargs)


class BudgetGuard(BaseCallback):
    """Stops a call to an LM that a program made for itself."""

    def on_lm_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        if not isinstance(instance.engine, Metered):
            raise Refused(_OWN_LM.format(instance.model))


_OWN_LM = "The program sets its own LM ({}), which no budget or rule would reach. Remove it, and name it under models."
_ADAPTERS = {"compact": CompactAdapter(), "json": dspy.JSONAdapter()}
_DISPATCHER = Dispatcher()
