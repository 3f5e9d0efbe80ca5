"""The changes that the search can make to a spec, read from the module's knobs and predictors."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from honed.bundles.spec import Spec
from honed.core.knob import Knob
from honed.core.parts import fittables, knobs, predictors
from honed.evaluation.replies import are_long
from honed.models.acting import is_acting
from honed.models.binding import DEAR, REASONING, Binding, Effort, StrategyName
from honed.models.embedded.encoders import Encoder
from honed.models.strategies.settings import NAMES, strategy_of
from honed.optimizers.demos import Pool
from honed.optimizers.instructions import REWORDINGS, hints, proposer, reflected, reworded
from honed.optimizers.optimizer import Task

NEAREST = 4
REFLECTIONS = 2

Change = Callable[[Spec], Spec]


@dataclass(frozen=True)
class Move:
    name: str
    apply: Change
    """It may cost calls, so it is only applied when there is room to race the result."""
    dear: bool = False
    """It takes an index, a long fit or several calls a row, so after losing once it is not tried on the next leader."""


class Moves:
    def __init__(self, task: Task, pool: Pool, wanted: Callable[[str], bool]) -> None:
        """Only the knobs and predictors at `wanted` paths are changed."""
        self._task, self._pool = task, pool
        self._predictors = {path: each for path, each in predictors(task.program).items() if wanted(path)}
        self._knobs = {
            path: each for path, each in knobs(task.program).items() if wanted(path) and "knobs" in task.tune
        }
        self.quoted: list[tuple[str, Move]] = []
        """For a trained part that says what its dear knobs take: its path, and each change. They are raced singly."""
        for part, module in fittables(task.program).items():
            for name, knob in knobs(module).items() if hasattr(module, "quote") else ():
                if knob.dear and (path := f"{part}.{name}".removeprefix("self.")) in self._knobs:
                    del self._knobs[path]
                    self.quoted += [(part, move) for move in self._turns(path, knob)[:-1]]
        self.jumps: Sequence[dict[str, Any]] = ()
        """Settings of several knobs that did well with no model."""
        self.surveyed: Collection[str] = ()

    def __call__(self, reached: Collection[str]) -> Iterator[Move]:
        """Models first, since they matter most. Then every setting's first alternative, before any setting's second."""
        tune, paths = self._task.tune, [path for path in self._predictors if path in reached]
        if "models" in tune and self._predictors:
            yield from self._bindings(
                list(self._predictors), lambda binding: binding == self._default_of(binding.model)
            )
        settings: list[list[Move]] = [
            [Move(f"jump {each}", partial(Spec.with_knobs, values=each)) for each in self.jumps]
        ]
        if "instructions" in tune:
            settings += [self._instructions(path) for path in paths]
        if "demos" in tune and paths:
            settings.append(self._demos(paths))
        turns = {path: self._turns(path, knob) for path, knob in self._knobs.items()}
        if are_long(row.labels for row in (*self._task.train, *self._task.dev)):
            lengthening = [path for path, knob in self._knobs.items() if knob.lengthens]
            yield from (move for path in lengthening for move in turns.pop(path, ()))
        late = [path for path, knob in self._knobs.items() if knob.dear or path in self.surveyed]
        settings += [moves for path, moves in turns.items() if path not in late]
        if "strategies" in tune:
            settings += [self._strategies(path) for path in paths]
        if "models" in tune and paths:
            alone = (move for path in paths if len(paths) > 1 for move in self._bindings([path], lambda _: True))
            settings.append([*self._bindings(list(self._predictors), lambda _: True), *alone])
        for turn in itertools.zip_longest(*settings):
            yield from filter(None, turn)
        yield from (move for path in late for move in turns.get(path, ()))

    def _default_of(self, model: str) -> Binding:
        return next(each for each in self._task.gateway.bindings if each.model == model)

    def _bindings(self, paths: list[str], wanted: Callable[[Binding], bool]) -> Iterator[Move]:
        for binding in filter(wanted, self._task.gateway.bindings):
            yield Move(f"{paths} {binding}", partial(rebind, paths=paths, binding=binding))

    def _turns(self, path: str, knob: Knob[Any]) -> list[Move]:
        choices = knob.choices
        values = [*choices[1:], *choices[:1]] if len(choices) > 1 else []
        return [
            Move(f"{path} {value!r}", partial(Spec.with_knobs, values={path: value}), knob.dear) for value in values
        ]

    def dear_strategies(self, reached: Collection[str]) -> list[Move]:
        """Those of several calls that the user has neither asked for nor ruled out, the cheapest first."""
        paths = [path for path in self._predictors if path in reached and "strategies" in self._task.tune]
        wishes = {path: strategy_of(self._predictors[path]) for path in paths}
        return [
            self._switch(path, name)
            for name in DEAR
            for path, wish in wishes.items()
            if not wish.use and name not in wish.asked_for
        ]

    def _strategies(self, path: str) -> list[Move]:
        predictor = self._predictors[path]
        wish = strategy_of(predictor)
        names: list[StrategyName] = sorted(wish.asked_for, key=NAMES.index)
        if not (wish.use or is_acting(predictor.signature) or getattr(predictor, "own_format", False)):
            names = ["direct" if REASONING in predictor.signature.output_fields else "reasoned", *names, "as written"]
        return [self._switch(path, name) for name in names]

    def _switch(self, path: str, name: StrategyName) -> Move:
        def switch(spec: Spec) -> Spec:
            now = spec.predictors[path]
            # Demos with no reasoning would be lost on samples that reason.
            reasons = now.binding.prompted == "reasoned" or (name == "vote" and not now.demos)
            effort = strategy_of(self._predictors[path]).effort_over(Effort(reasons=reasons))
            same = name == now.binding.strategy
            return spec if same else spec.with_prompting([path], binding=now.binding.using(name, effort))

        return Move(f"{path} {name}", switch, dear=name in DEAR)

    def _instructions(self, path: str) -> list[Move]:
        predictor, writer = self._predictors[path], proposer(self._task.gateway)

        def reflect(attempt: int, spec: Spec) -> Spec:
            now = spec.predictors[path].instructions
            return spec.with_prompting(
                [path], instructions=reflected(writer, path, now, self._pool.worked(spec), attempt) or now
            )

        def reword(attempt: int, spec: Spec) -> Spec:
            now = spec.predictors[path]
            found = reworded(self._task.gateway, now.binding.model, predictor.signature.instructions, attempt)
            return spec.with_prompting([path], instructions=found or now.instructions)

        def hint(at: int, spec: Spec, *, alone: bool = False) -> Spec:
            now = spec.predictors[path].instructions
            added = hints(predictor.signature, self._pool.labelled(spec).get(path, []))[at : at + 1]
            kept = [] if alone and added else [now]
            return spec.with_prompting(
                [path], instructions=" ".join([*kept, *(each for each in added if each not in now)]) or now
            )

        written = [*getattr(predictor, "wordings", ())]
        unaided = not (writer or written)
        kinds = [
            [Move(f"{path} reflection {at}", partial(reflect, at)) for at in range(REFLECTIONS if writer else 0)],
            [Move(f"{path} {text}", partial(Spec.with_prompting, paths=[path], instructions=text)) for text in written],
            [Move(f"{path} rewording {at}", partial(reword, at)) for at in range(len(REWORDINGS) * unaided)],
            [Move(f"{path} hint {at}", partial(hint, at)) for at in range(2)],
            # A small model can follow one plain sentence where two confuse it.
            [Move(f"{path} hint alone", partial(hint, 0, alone=True))] if unaided else [],
        ]
        return [move for turn in itertools.zip_longest(*kinds) for move in turn if move]

    def _demos(self, paths: list[str]) -> list[Move]:
        def show(part: slice, spec: Spec, *, nearest: int = 0, worked: bool = False) -> Spec:
            found = self._pool.labelled(spec)
            if worked or (not nearest and not found.keys() >= set(paths)):
                found = found | self._pool.bootstrapped(spec) if worked else self._pool.bootstrapped(spec) | found
            for path, demos in found.items():
                if len(demos[part]) > 2 * nearest:
                    spec = spec.with_prompting(
                        [path],
                        demos=demos[part],
                        nearest=nearest,
                        encoder=(self._task.encoder or Encoder.default) if nearest else None,
                    )
            return spec

        taught = [Move("taught demos", partial(show, slice(0, 3), worked=True))] if self._task.gateway.teacher else []
        return [
            Move("3 demos", partial(show, slice(0, 3))),
            *taught,
            Move("nearest demos", partial(show, slice(None), nearest=NEAREST)),
            Move("6 demos", partial(show, slice(3, 9))),
            Move("2 demos", partial(show, slice(9, 11))),
            Move("no demos", partial(Spec.with_prompting, paths=paths, demos=[], nearest=0, encoder=None)),
        ]


def rebind(spec: Spec, paths: Sequence[str], binding: Binding) -> Spec:
    """With these predictors on another model or adapter. Each keeps its reasoning strategy."""
    for path in paths:
        spec = spec.with_prompting([path], binding=binding.thinking_like(spec.predictors[path].binding))
    return spec
