"""How much more a predictor's prompt can hold."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NoReturn, get_origin

import dspy
from dspy import lm15

from honed.models.binding import Binding
from honed.models.dispatch import adapter_for, options_for, shown_demos, under_strategy
from honed.models.errors import ModelUnavailable
from honed.models.gateway import Gateway
from honed.models.hosted import SERVER_CONTEXT, SERVER_REPLY
from honed.models.listing import listed_context
from honed.models.markers import unmarked
from honed.models.metered import Metered
from honed.models.sight import may_see, with_shown
from honed.models.tokens import estimate, estimated_need

MARGIN = 8
"""Tokens kept back, since a text can be split differently beside its neighbours than alone."""


@dataclass(frozen=True)
class Window:
    """The context of the model that a predictor is bound to, or of both models in a cascade."""

    _predictor: Any
    _models: Sequence["_Bound | _Unbound"]

    def count(self, text: str) -> int:
        """The tokens in a text: exact for an embedded model, and a high estimate for a remote one."""
        text = text.encode(errors="replace").decode()
        return max(model.count(text) for model in self._models)

    @property
    def sees(self) -> bool:
        """Whether pictures that are `showing` reach a model."""
        return any(model.sees for model in self._models)

    def room(self, **inputs: Any) -> int:
        """The tokens still free in a call with these inputs, with the reply's set aside. It may be negative."""
        filled = unmarked(_filled(self._predictor.signature, inputs))
        # Nothing is sent, so there is nothing for a tracer to report.
        with dspy.context(callbacks=[], send_stream=None):
            return min(model.room(self._predictor, filled) for model in self._models) - MARGIN


def window_of(predictor: dspy.Predict) -> Window:
    """Under the gateway that is serving, or else under DSPy's own settings. No model is called."""
    gateway = dspy.settings.get("honed_gateway")
    if not gateway or not gateway.models:
        return Window(predictor, [_Unbound(predictor.lm or dspy.settings.lm)])
    binding, models = gateway.binding_of(predictor), []
    if binding.fallback:
        # A cascade does without a first model that cannot be opened.
        with suppress(ModelUnavailable):
            models.append(_Bound(gateway, binding))
    return Window(predictor, [*models, _Bound(gateway, binding.fallback or binding)])


class _Bound:
    def __init__(self, gateway: Gateway, binding: Binding) -> None:
        self._gateway, self._binding, self._model = gateway, binding, gateway.models[binding.model]
        self.count = self._model.engine.count

    @property
    def sees(self) -> bool:
        return may_see(self._model)

    def room(self, predictor: Any, inputs: dict[str, Any]) -> int:
        binding, model, lm = self._binding, self._model, self._gateway.lm(self._binding.model)
        signature = under_strategy(predictor.signature, binding.prompted)
        options, demos = options_for(lm, predictor.config), shown_demos(self._gateway, predictor.demos)
        if nearest := getattr(predictor, "nearest", 0):
            demos = self._largest(signature, demos)[:nearest]
        try:
            adapter_for(signature, binding, options)(_Unsent(lm, model), options, signature, unmarked(demos), inputs)
        except _Built as built:
            context = min(model.engine.context, model.entry.context or model.engine.context)
            return context - model.engine.need(model.prepared(with_shown(built.request, model)))
        raise AssertionError("The adapter made no call.")

    def _largest(self, signature: Any, demos: list[Any]) -> list[Any]:
        """Any of them may turn out to be the nearest once more text is added to the inputs."""
        fields = list(signature.fields)
        needed = list(signature.output_fields) if self._binding.adapter == "compact" else []

        def size(demo: Any) -> int:
            if any(demo.get(name) is None for name in needed):
                return 0
            given = ((name, demo.get(name)) for name in fields)
            return _counted(self.count, "\n".join(f"{name}: {value}" for name, value in given if value is not None))

        return sorted(demos, key=size, reverse=True)


class _Unbound:
    count, sees = staticmethod(estimate), False

    def __init__(self, lm: dspy.BaseLM | None) -> None:
        self._options = lm.kwargs if lm else {}
        self._context = self._options.get("num_ctx") or (lm and listed_context(lm.model)) or SERVER_CONTEXT

    def room(self, predictor: Any, inputs: dict[str, Any]) -> int:
        prompt = (dspy.settings.adapter or dspy.XMLAdapter()).format(predictor.signature, predictor.demos, inputs)
        reply = predictor.config.get("max_tokens") or self._options.get("max_tokens") or SERVER_REPLY
        request = lm15.Request("unbound", prompt.messages, prompt.system, config=lm15.Config(max_tokens=reply))
        return self._context - estimated_need(request, schema=False)


class _Built(BaseException):
    """Carries a request out of its adapter. DSPy would wrap an ordinary exception."""

    def __init__(self, request: lm15.Request) -> None:
        self.request = request


class _Unsent:
    """An LM for an adapter to build its real request for."""

    supports_reasoning = False

    def __init__(self, lm: dspy.LM, model: Metered) -> None:
        self._lm = lm
        self.supports_response_schema, self.supported_params = model.supports_response_schema, model.supported_params
        # Only its server could say what an Ollama model supports. Tools listed in the prompt take as much room.
        self.supports_function_calling = model.entry.provider != "ollama" and model.supports_function_calling

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lm, name)

    def __call__(self, request: lm15.Request, **options: Any) -> NoReturn:
        raise _Built(request)


@lru_cache(maxsize=2048)
def _counted(count: Callable[[str], int], text: str) -> int:
    return count(text)


def _filled(signature: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """A text or list that is still to be given counts as empty, so that its label has room."""
    filled = dict(inputs)
    for name, field in signature.input_fields.items():
        if name not in filled and not field.is_required():
            filled[name] = field.get_default(call_default_factory=True)
        if filled.get(name) is None and field.annotation in (str, str | None):
            filled[name] = ""
        elif filled.get(name) is None and get_origin(field.annotation) is list:
            filled[name] = []
    return filled
