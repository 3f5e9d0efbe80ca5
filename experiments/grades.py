"""People's grades of a program's outputs, as they are stored, and what they say about its metric."""

from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from typing import TypeVar

from honed.bundles.manifest import Labelling
from honed.bundles.spec import Frozen
from honed.core import settings
from honed.core.errors import InputError
from honed.core.files import digest, write_bytes
from honed.core.validation import read_stored
from honed.data.rows import folded
from honed.evaluation.agreement import Agreement, agreement
from honed.experiments.scorers import is_approximate, standard
from honed.signatures.grading import WORTH, Grade

FORMAT = 1


class Output(Frozen):
    id: str
    message: str
    reference: str
    reply: str
    score: float
    """The metric's, which a grader is not shown."""


class _Stored(Frozen):
    format: int = FORMAT


class Sample(_Stored):
    """The outputs of one version on one file, in the order in which every grader meets them."""

    standard: str
    outputs: list[Output]


class Marks(_Stored):
    grader: str
    grades: dict[str, Grade]


S = TypeVar("S", bound=_Stored)


class Gradebook:
    """Each sample and each grader has a file, so two people can grade at once."""

    def __init__(self, name: str) -> None:
        # A bundle from elsewhere may have any name.
        self._folder = settings.home() / "grades" / digest(name)

    def sample(self, key: str) -> Sample | None:
        path = self._folder / f"sample-{key}.json"
        return _read(path, Sample) if path.exists() else None

    def keep(self, key: str, sample: Sample) -> None:
        _write(self._folder / f"sample-{key}.json", sample)

    def samples(self) -> list[Sample]:
        return [_read(path, Sample) for path in sorted(self._folder.glob("sample-*.json"))]

    def grades_of(self, grader: str) -> dict[str, Grade]:
        return _read(path, Marks).grades if (path := self._marks(grader)).exists() else {}

    def record(self, grader: str, grades: Mapping[str, Grade]) -> None:
        _write(self._marks(grader), Marks(grader=grader, grades={**self.grades_of(grader), **grades}))

    def agreements(self, labelling: Labelling) -> tuple[list[Agreement], list[Agreement]]:
        """Of the metric with each grader, and of each two graders, over every sample that this metric scored."""
        ours = (each for each in self.samples() if each.standard == standard(labelling))
        scores = {output.id: output.score for each in ours for output in each.outputs}
        everyone = (_read(path, Marks) for path in self._folder.glob("grader-*.json"))
        given = {
            each.grader: worths
            for each in sorted(everyone, key=lambda each: each.grader)
            if (worths := {key: WORTH[grade] for key, grade in each.grades.items() if key in scores})
        }

        def between(names: tuple[str, str], one: Mapping[str, float], other: Mapping[str, float]) -> Agreement:
            shared = [key for key in one if key in other]
            return agreement(names, [one[key] for key in shared], [other[key] for key in shared])

        return (
            [between((labelling.metric, name), scores, worths) for name, worths in given.items()],
            [between((a, b), given[a], given[b]) for a, b in combinations(given, 2)],
        )

    def _marks(self, grader: str) -> Path:
        return self._folder / f"grader-{digest(folded(grader))}.json"


def caution(name: str, labelling: Labelling, ref: str) -> str | None:
    """What has to be said beside a score or a verdict by this metric, if anything."""
    try:
        with_metric, among_people = Gradebook(name).agreements(labelling)
    except InputError as error:
        # It is no reason to lose a compile.
        return f"The metric's agreement with people is not known. {error}"
    if weak := [f"{each.between[1]} ({each})" for each in with_metric if each.weak]:
        split = " The graders agree only weakly with each other, too." * any(each.weak for each in among_people)
        return f"{labelling.metric} agrees only weakly with {' and '.join(weak)}, so do not rely on this result.{split}"
    if is_approximate(labelling) and all(each.correlation is None for each in with_metric):
        return f"{labelling.metric} is approximate, and has not been checked against a person: honed grade {ref}"
    return None


def _read(path: Path, kind: type[S]) -> S:
    if (found := read_stored(kind, path, FORMAT)) is None:
        raise InputError(f"{path} is damaged or from a newer Honed. Upgrade Honed, or delete the file.")
    return found


def _write(path: Path, stored: _Stored) -> None:
    write_bytes(path, f"{stored.model_dump_json(indent=1)}\n".encode(), private=True)
