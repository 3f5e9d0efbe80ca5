"""Modules inside a program that have labels of their own, and are compiled on those before the whole is."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dspy

from honed.bundles.code import Code
from honed.bundles.manifest import Labelling
from honed.bundles.spec import Spec
from honed.core import progress
from honed.core.budget import Budget
from honed.core.errors import InputError, suggest
from honed.core.parts import walk
from honed.core.protocols import Metric
from honed.core.words import count
from honed.data.anonymising import RowAnonymiser
from honed.data.documents import Document
from honed.data.rows import Row, folded
from honed.data.shapes import Messages, one_spelling
from honed.data.splits import deal, shuffled
from honed.experiments.blocks import PartSettings
from honed.experiments.labels import default_metric, find_metric, shape_of
from honed.optimizers.objective import Objective
from honed.optimizers.optimizer import Task
from honed.optimizers.plan import Lessons
from honed.optimizers.search import Search
from honed.programs.base import serve
from honed.programs.catalog import PROGRAMS

FEWEST_ROWS = 6


@dataclass(frozen=True)
class Part:
    path: str
    metric: Metric | None
    """With none, it is only fitted."""
    lessons: Lessons
    final: Lessons | None = None
    """What it is fitted on once the choice is made, if that is more."""
    chosen_metric: bool = False

    @property
    def rows(self) -> Sequence[Row]:
        return (self.final or self.lessons).rows


def read_parts(
    given: Mapping[str, PartSettings],
    program: dspy.Module,
    code: Code,
    documents: Mapping[str, Document] | None,
    test: Sequence[Row],
    notes: list[str],
    privacy: RowAnonymiser,
) -> list[Part]:
    modules = {path: each for path, each in walk(program) if isinstance(each, dspy.Module) and path != "self"}
    parts = []
    for path, settings in given.items():
        if path not in modules:
            raise InputError(f'parts: the program has no module "{path}". {suggest(path, modules)}')
        module = modules[path]
        kind = next((name for name, each in PROGRAMS.items() if type(module) is each.module), "own:part")
        labelling = Labelling(metric=settings.metric or "", columns=settings.columns)
        shape = shape_of(kind, module, labelling, documents, None)
        rows = privacy.rows(shape.read(settings.data), shape)
        rows = one_spelling(rows, [row.stratum for row in rows]) if isinstance(shape, Messages) else rows
        kept = unseen(rows, test)
        if not kept:
            raise InputError(f"Every row of {settings.data} is also a test row. Give the part {path} other rows.")
        if len(kept) < len(rows):
            notes.append(
                f"{settings.data.name} has {count(len(rows) - len(kept), 'test row')}, which {path} does not see."
            )
        metric = find_metric(settings.metric or default_metric(kind, module, kept), kind, code)
        parts.append(Part(path, metric, Lessons(kept), chosen_metric=bool(settings.metric)))
    return parts


def unseen(rows: Sequence[Row], held_out: Sequence[Row]) -> list[Row]:
    """Without the rows that have the inputs of, or only inputs of, one that is held out."""
    others = defaultdict(list)
    for texts in filter(None, map(_texts, held_out)):
        for text in texts:
            others[text].append(texts)

    def is_held_out(texts: set[str]) -> bool:
        return any(texts <= other or other <= texts for text in texts for other in others.get(text, ()))

    return [row for row in rows if not is_held_out(_texts(row))]


def compile_parts(parts: Sequence[Part], whole: Task, budget: Budget, together: float) -> tuple[Spec, str | None]:
    """The whole program's spec, with each part as its own search left it, and any limit that cut one short.

    `together` is their share of the budget.
    """
    limit = None
    spec = whole.start or Spec.of(whole.program, next(iter(whole.gateway.bindings), None))
    parts = [part for part in parts if part.metric and len(part.lessons.rows) >= FEWEST_ROWS]
    for done, part in enumerate(parts):
        module = serve(dict(walk(spec.apply(whole.program.deepcopy())))[part.path], whole.gateway)
        halves = deal(part.lessons.rows, {"train": 2, "dev": 1}, {}, whole.seed)
        rows: dict[str, Any] = {name: shuffled(each, whole.seed) for name, each in halves.items()}
        own: dict[str, Any] = {
            "metric": part.metric,
            "must_pass": (),
            "objective": Objective(),
            "start": None,
            "part_lessons": {},
            "examiner": whole.examiner.of_part(part.path),
        }
        # Each takes its share of what those before it left.
        share = together / len(parts) / (1 - done * together / len(parts))
        with progress.task(f"Compiling {part.path}"):
            chosen = (search := Search(replace(whole, program=module, **rows, **own), budget, share)).run()
        limit = limit or search.limit_reached
        spec = spec.adopting(chosen.spec, under=part.path)
    return spec, limit


def _texts(row: Row) -> set[str]:
    return {folded(value) for value in row.inputs.values() if isinstance(value, str) and value.strip()}
