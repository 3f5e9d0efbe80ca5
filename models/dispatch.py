"""Carrying out a predictor's binding: its demos, reasoning strategy, adapter and model, and the model behind that."""

import asyncio
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import dspy
import numpy as np

from honed.core.errors import InputError
from honed.core.run import listening
from honed.data.strays import Strays
from honed.models.acting import ActingAdapter, is_acting
from honed.models.binding import REASONING, Binding, Effort, Prompted
from honed.models.compact import CompactAdapter, is_plain
from honed.models.embedded.encoders import Encoder
from honed.models.markers import unmarked
from honed.models.metered import Metered
from honed.models.strategies.asking import Asker, Reply, as_one_call, attempted
from honed.models.strategies.refining import refine
from honed.models.strategies.tree import search, think_first
from honed.models.strategies.voting import vote
from honed.models.streaming import tapping

OWN_LM = "The program sets its own LM ({}), which no budget or rule would reach. Remove it, and name it under models."

_ADAPTERS = {"compact": CompactAdapter(), "json": dspy.JSONAdapter()}
_DEAR = {"vote": vote, "tree": search, "refine": refine}
_COMPARED = 1000
"""Characters of an input that are read to find its nearest demos."""


class Dispatcher(dspy.Adapter):
    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: dict[str, Any], signature: Any, demos: list[Any], inputs: dict[str, Any]
    ) -> list[dict[str, Any]]:
        if not isinstance(lm.engine, Metered):
            raise InputError(OWN_LM.format(lm.model))
        gateway, predictor = dspy.settings.honed_gateway, dspy.settings.caller_modules[-1]
        # Optimizers ask for the teacher, and for variety, through the LM.
        teaching = lm.engine is gateway.teacher
        binding = gateway.teaching_binding if teaching else gateway.binding_of(predictor)
        options, demos = options_for(lm, lm_kwargs), shown_demos(gateway, demos)
        if count := getattr(predictor, "nearest", 0):
            demos = _nearest(signature, demos, inputs, count, predictor.nearest_by)
        fixed = is_acting(signature) or "response_format" in options

        def ask(bound: Binding) -> list[dict[str, Any]]:
            asked = signature if fixed and bound.prompted == "reasoned" else under_strategy(signature, bound.prompted)
            model = gateway.teacher_lm if teaching else gateway.lm(bound.model)

            def put(signature: Any, options: dict[str, Any], *given: Any) -> list[dict[str, Any]]:
                return adapter_for(signature, bound, options)(model, dict(options), signature, *unmarked(given))

            if deliberate := _deliberation(bound, options, fixed):
                asker = Asker(put, model.engine.entry, asked, options, demos, inputs)
                found = [as_one_call(partial(deliberate, asker, bound.effort))]
            else:
                if bound.fallback is None and not is_acting(signature):
                    plain = isinstance(adapter_for(signature, bound, options), CompactAdapter) and is_plain(asked)
                    tap.open(next(iter(asked.output_fields)) if plain else None)
                found = put(asked, options, demos, inputs)
            unreasoned = dict.fromkeys(signature.output_fields.keys() - asked.output_fields.keys(), "")
            return [unreasoned | each for each in found]

        with tapping(predictor) as tap:
            if gateway.taught_placeholders:
                strays = Strays([inputs, gateway.rules], demos)
                tap.showable = strays.before
                outputs = strays.removed_from(_cascade(ask, binding))
            else:
                outputs = _cascade(ask, binding)
            # An agent may yet reject a step's answer.
            if not is_acting(signature):
                tap.give(outputs[0])
        return outputs

    async def acall(self, *args: Any, **kwargs: Any) -> list[dict[str, Any]]:
        return await asyncio.to_thread(self, *args, **kwargs)


def _cascade(ask: Callable[[Binding], list[dict[str, Any]]], binding: Binding) -> list[dict[str, Any]]:
    if binding.fallback is None:
        return ask(binding)
    with listening() as heard:
        outputs = attempted(partial(ask, binding))
    sure = all((each.confidence or 0.0) >= binding.threshold for each in heard if each.kind == "lm")
    return outputs if sure and isinstance(outputs, list) else ask(binding.fallback)


def _deliberation(binding: Binding, options: dict[str, Any], fixed: bool) -> Callable[[Asker, Effort], Reply] | None:
    """The strategy, if it takes several calls. A `fixed` reply has a format with no place for reasoning."""
    # A caller who asks for several completions chooses among them.
    if (options.get("n") or 1) > 1:
        return None
    return think_first if binding.strategy == "reasoned" and fixed else _DEAR.get(binding.strategy)


def options_for(lm: dspy.BaseLM, asked: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in lm.kwargs.items() if value is not None} | asked


def shown_demos(gateway: Any, demos: list[Any]) -> list[Any]:
    # The index may have changed since the program was loaded.
    return [each for each in demos if gateway.shows(*getattr(each, "_quoted", ((), ())))]


def adapter_for(signature: Any, binding: Binding, options: dict[str, Any]) -> dspy.Adapter:
    if is_acting(signature):
        return ActingAdapter(native=binding.adapter == "json")
    # JSONAdapter would put its own schema in the place of one that the predictor brings.
    return _ADAPTERS["compact" if "response_format" in options else binding.adapter]


@lru_cache(maxsize=256)
def under_strategy(signature: Any, strategy: Prompted) -> Any:
    if is_acting(signature):
        return signature.delete("thought") if strategy == "direct" and "thought" in signature.fields else signature
    if strategy == "reasoned" and REASONING not in signature.fields:
        return signature.prepend(REASONING, dspy.OutputField(desc="think it through briefly, before you answer"), str)
    return signature.delete(REASONING) if strategy == "direct" and REASONING in signature.output_fields else signature


def _nearest(signature: Any, demos: list[Any], inputs: dict[str, Any], count: int, encoder: Encoder) -> list[Any]:
    """The demos whose inputs are most like these, the nearest last."""

    def text(values: Any) -> str:
        # The shortest first, so that a question is not crowded out by its passages.
        fields = sorted((str(values[name]) for name in signature.input_fields if values.get(name)), key=len)
        return "\n".join(fields)[:_COMPARED]

    if len(demos) <= 1:
        return demos
    alike = _vectors(encoder.name, encoder.revision, tuple(map(text, demos))) @ encoder.encode([text(inputs)])[0]
    return [demos[at] for at in np.argsort(alike, kind="stable")[-count:]]


@lru_cache(maxsize=16)
def _vectors(encoder: str, revision: str, texts: tuple[str, ...]) -> np.ndarray:
    return Encoder(encoder, revision).encode(texts)
