"""A model that is called from a cluster's worker. The driver's gateway rules every call, as it does its own.

So there is one budget, one store of replies and one rate limit, and no key leaves the driver. The driver calls a remote
model itself, and hands an embedded model's request back to the worker that asked.
"""

from functools import partial
from typing import TYPE_CHECKING, Any

import dspy
from dspy import lm15

from honed.core.cluster.driver import on_driver
from honed.core.cluster.line import asker
from honed.core.run import running

if TYPE_CHECKING:
    from honed.models.metered import Metered

_TRAITS = ("max_tokens", "context", "supports_response_schema", "supports_function_calling", "has_logprobs", "sees")


def answered_by_driver(name: str, request: lm15.Request) -> lm15.Response:
    return on_driver(_answer, name, request, dspy.settings.get("honed_sample"))


class DriversEngine:
    """What a worker needs to know of a remote model in order to write its prompts."""

    def __init__(self, name: str) -> None:
        self.count, self.need = (partial(on_driver, _measure, name, method) for method in ("count", "need"))
        vars(self).update(on_driver(_traits, name))


def _model(name: str) -> "Metered":
    gateway = dspy.settings.honed_gateway
    return gateway.models.get(name) or gateway.judge


def _answer(name: str, request: lm15.Request, sample: int | None) -> lm15.Response:
    model = _model(name)
    with dspy.context(honed_sample=sample):
        return model.answer(request, None, partial(asker(), _generate, name) if model.entry.embedded else None)


def _generate(name: str, request: lm15.Request) -> tuple[lm15.Response, float]:
    # The driver has charged for it.
    with running(budget=None):
        return _model(name).timed(request, None)


def _traits(name: str) -> dict[str, Any]:
    engine = _model(name).engine
    return {trait: getattr(engine, trait) for trait in _TRAITS if hasattr(engine, trait)}


def _measure(name: str, method: str, what: Any) -> int:
    return getattr(_model(name).engine, method)(what)
