"""The changes that the search can make to a spec, read from the module's knobs and predictors."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import dspy

from honed.bundles.spec import Demo, Spec
from honed.core.parts import knobs, predictors
from honed.models.gateway import Binding

Move = Callable[[Spec], Spec]
DemoSource = Callable[[Spec], dict[str, list[Demo]]]

DEMO_SETS = (slice(0, 3), slice(3, 9), slice(9, 11))
"""Which of the harvested demos each try shows."""


def moves(program: dspy.Module, bindings: Sequence[Binding], demos: DemoSource) -> Iterator[Move]:
    """Models first, since they matter most. Then every setting's first alternative, before any setting's second."""
    prompted = predictors(program)
    together = [list(prompted)] if prompted else []
    for paths in together + ([[path] for path in prompted] if len(prompted) > 1 else []):
        yield from (partial(Spec.with_prompting, paths=paths, binding=binding) for binding in bindings)

    settings: list[list[Move]] = [[partial(_with_demos, demos, part) for part in DEMO_SETS]] if prompted else []
    for path, each in prompted.items():
        wordings = [*getattr(each, "wordings", ()), each.signature.instructions]
        settings.append([partial(Spec.with_prompting, paths=[path], instructions=text) for text in wordings])
    for path, knob in knobs(program).items():
        values = [*knob.choices[1:], knob.choices[0]]
        settings.append([partial(Spec.with_knob, path=path, value=value) for value in values])
    for turn in itertools.zip_longest(*settings):
        yield from filter(None, turn)


def _with_demos(source: DemoSource, part: slice, spec: Spec) -> Spec:
    for path, demos in source(spec).items():
        if demos[part]:
            spec = spec.with_prompting([path], demos=demos[part])
    return spec
