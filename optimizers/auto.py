"""The search as a DSPy optimizer, for a program and examples that are already in Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import dspy
from dspy.teleprompt import Teleprompter
from pydantic import ValidationError

from honed.core.budget import Budget, BudgetSettings
from honed.core.errors import InputError
from honed.core.files import jsonable
from honed.core.protocols import Metric
from honed.core.validation import explain
from honed.data.rows import Row
from honed.data.splits import deal, shuffled
from honed.evaluation.scoring import scoring
from honed.models.entry import ModelEntry
from honed.models.gateway import BudgetGuard
from honed.models.tab import open_tab
from honed.optimizers.equipping import equip
from honed.optimizers.objective import Objective
from honed.optimizers.optimizer import Candidate, Task
from honed.optimizers.search import Search
from honed.programs.base import gateway_of, serve
from honed.tools.stock import mark_tools


class Auto(Teleprompter):
    """`models`, `teacher`, `budget` and `objective` are written as in an experiment file. Nothing is stored."""

    def __init__(
        self,
        metric: Metric,
        *,
        models: Sequence[Any] = (),
        teacher: Any = None,
        budget: Mapping[str, float] | None = None,
        objective: Mapping[str, float] | None = None,
        seed: int = 0,
    ) -> None:
        try:
            listed = [models] if isinstance(models, str | dict) else models
            self.models = [ModelEntry.model_validate(each).found_from(Path.cwd()) for each in listed]
            self.teacher = ModelEntry.model_validate(teacher).found_from(Path.cwd()) if teacher else None
            self.budget, self.objective = (
                BudgetSettings.model_validate(budget or {}),
                Objective.model_validate(objective or {}),
            )
        except ValidationError as error:
            raise InputError(explain(error)) from None
        self.metric, self.seed = metric, seed
        self.candidates: list[Candidate] = []
        """All that the last `compile` tried, the baseline first."""
        self.lm_calls = 0

    def compile(
        self, student: dspy.Module, *, trainset: Sequence[dspy.Example], valset: Sequence[dspy.Example] | None = None
    ) -> dspy.Module:
        """A tuned copy, which calls the chosen models by itself. With no `valset`, a third of `trainset` is used."""
        program, served = student.deepcopy(), gateway_of(student)
        models = self.models or ([each.entry for each in served.models.values()] if served else [])
        if not models and dspy.settings.lm and program.predictors():
            raise InputError(
                f'Name the models to choose among, as in Auto(metric, models=["{dspy.settings.lm.model}"]).'
            )
        mark_tools(program)
        gateway, _ = equip(program, models, self.teacher, self.budget, rules=served.rules if served else "")
        rows = {"train": _rows(trainset, "trainset"), "dev": _rows(valset or (), "valset")}
        rows = rows if valset else deal(rows["train"], {"train": 2, "dev": 1}, {}, self.seed)
        train, dev = (shuffled(rows[name], self.seed) for name in ("train", "dev"))
        if not train:
            raise InputError("trainset is empty.")
        task = Task(
            program=serve(program, gateway),
            gateway=gateway,
            metric=self.metric,
            train=train,
            dev=dev,
            seed=self.seed,
            objective=self.objective,
        )
        budget = Budget(self.budget.limits())
        with open_tab(None) as tab, scoring(BudgetGuard(), budget=budget, memo={}, tab=tab):
            search = Search(task, budget)
            chosen = search.run()
            self.candidates, self.lm_calls = search.candidates, budget.calls
            with budget.under(seconds=float("inf")):
                return search.final(chosen)


def _rows(examples: Sequence[dspy.Example], name: str) -> list[Row]:
    try:
        parts = [(jsonable(each.inputs().toDict()), jsonable(each.labels().toDict())) for each in examples]
    except (AttributeError, ValueError):
        raise InputError(f"{name} must hold dspy.Example objects, each with .with_inputs(...).") from None
    return [Row(inputs, labels, origin=f"{name}[{at}]") for at, (inputs, labels) in enumerate(parts)]
