"""Choosing a version's outputs for people to grade, and taking their grades from a sheet."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dspy
import numpy as np

from honed.bundles.bundle import Bundle
from honed.core.errors import InputError
from honed.core.files import checksum, digest
from honed.data.rows import Row, as_text, letters
from honed.data.splits import shuffled
from honed.data.tables import Columns, read_table
from honed.data.text import check_file
from honed.data.writing import write_table
from honed.evaluation.agreement import Agreement
from honed.evaluation.records import Record, require_some_success
from honed.evaluation.replies import accepted
from honed.evaluation.scoring import measure, scoring
from honed.experiments.grades import Gradebook, Output, Sample
from honed.experiments.reading import rows_for
from honed.experiments.references import open_bundle, served
from honed.experiments.scorers import Scorer, is_approximate, standard
from honed.signatures.grading import WORTH, Grade
from honed.tools.stock import mark_tools

SHOWN = 30
RUN = 120
"""The most rows that are run to choose them from."""

_SPELLINGS: dict[str, Grade] = {
    "partlyright": "partly",
    **{each: grade for grade in WORTH for each in (grade, grade[0])},
}


@dataclass(frozen=True)
class Report:
    name: str
    metric: str
    grader: str
    graded: int
    outputs: int
    with_metric: list[Agreement]
    between_graders: list[Agreement]


class Grading:
    """One person's work on the outputs of one version."""

    def __init__(self, ref: str, grader: str, trust: bool = False) -> None:
        if not (grader := " ".join(grader.split())):
            raise InputError("--grader needs a name.")
        self.grader, self._trust, self._bundle = grader, trust, open_bundle(ref)
        self._book = Gradebook(self._bundle.manifest.name)

    def outputs(self, data: Path | None) -> list[Output]:
        """On a labelled file, or else on the version's test rows. The program runs only the first time."""
        if data:
            check_file(data)
        key = digest([self._bundle.manifest.id, data and checksum(data)])
        if (sample := self._book.sample(key)) is None:
            self._book.keep(key, sample := self._draw(data, key))
        return sample.outputs

    def grades(self) -> dict[str, Grade]:
        return self._book.grades_of(self.grader)

    def give(self, output: Output, grade: Grade) -> None:
        self._book.record(self.grader, {output.id: grade})

    def write_sheet(self, path: Path, outputs: Sequence[Output]) -> None:
        given = self.grades()
        rows = [{**each.model_dump(), "grade": given.get(each.id, "")} for each in outputs]
        write_table(path, ["id", "message", "reference", "reply", "grade"], rows)

    def read_sheet(self, path: Path) -> list[Output]:
        """Take its grades, all or none, and return the outputs that it lists. A blank cell is no grade."""
        known = {output.id: output for sample in self._book.samples() for output in sample.outputs}
        listed, grades = dict[str, Output](), dict[str, Grade]()
        for line in read_table(path, Columns(["id"], ["grade"])):
            key, cell = as_text(line.values.get("id")).casefold(), as_text(line.values.get("grade"))
            if key not in known:
                raise line.error(f'"{key[:40]}" is not the id of an output of {self._bundle.manifest.name} here.')
            listed[key] = known[key]
            if (grade := grade_in(cell)) is None and cell:
                raise line.error(f'the grade is "{cell[:40]}". Write right, partly or wrong, or leave it blank.')
            if grade and grades.setdefault(key, grade) != grade:
                raise line.error(f'"{key}" has another grade further up. Keep one.')
        if not grades:
            raise InputError(f'{path} has no grades yet. Write right, partly or wrong in its "grade" column.')
        self._book.record(self.grader, grades)
        return list(listed.values())

    def report(self, outputs: Sequence[Output]) -> Report:
        graded = len(self.grades().keys() & {each.id for each in outputs})
        name, labelling = self._bundle.manifest.name, self._bundle.manifest.labelling
        found = self._book.agreements(labelling)
        return Report(name, labelling.metric, self.grader, graded, len(outputs), *found)

    def _draw(self, data: Path | None, key: str) -> Sample:
        mark_tools(program := served(bundle := self._bundle, None, self._trust))
        scorer = Scorer.of(bundle, program, self._trust)
        rows = rows_for(data, bundle.manifest, program, scorer.labelling) if data else _test_rows(bundle, program)
        scorer.check_judge()
        if scorer.notes:
            raise InputError(f"{scorer.notes[0]} Compile it again, and grade that version.")
        if is_approximate(scorer.labelling):
            # Routes and calls are scored exactly, and agreeing on them would hide how it reads a reply.
            rows = [row for row in rows if accepted(row.labels) and "expected" not in row.labels] or rows
        rows = shuffled(list({row.key: row for row in rows}.values()), 0)[:RUN]
        with scoring():
            records = measure(program, rows, scorer.metric, "Choosing outputs to grade")
        require_some_success(records)
        outputs = [_output(each, key) for each in spread([each for each in records if not each.error], SHOWN)]
        # The ids are hashes, so their order says nothing about the scores.
        return Sample(standard=standard(scorer.labelling), outputs=sorted(outputs, key=lambda each: each.id))


def grade_in(text: str) -> Grade | None:
    return _SPELLINGS.get(letters(text))


def spread(records: Sequence[Record], count: int) -> list[Record]:
    """Those nearest to even steps from the lowest score to the highest."""
    left, chosen, scores = list(records), [], [each.score for each in records]
    for step in np.linspace(min(scores), max(scores), min(count, len(records))):
        chosen.append(left.pop(int(np.argmin([abs(each.score - step) for each in left]))))
    return chosen


def _test_rows(bundle: Bundle, program: dspy.Module) -> list[Row]:
    if bundle.ref is None:
        raise InputError("A bundle's folder holds no rows. Name a labelled file after it.")
    from honed.experiments.judging import evidence_of
    from honed.experiments.registry import Registry

    name, _, number = bundle.ref.partition("/")
    registry = Registry(name)
    return [case.row() for case in evidence_of(registry, registry.find(number), bundle, program).test]


def _output(record: Record, sample: str) -> Output:
    labels, outputs = record.row.labels, record.outputs()
    answers = "\n\nor\n\n".join(accepted(labels)) or "(There is no answer to this.)"
    replies = "answer" in outputs and "expected" not in labels and bool({"answers", "answer"} & labels.keys())
    return Output(
        # The letter keeps a spreadsheet from reading it as a number.
        id=f"o{digest([sample, record.row.content])[:10]}",
        message=_shown(record.row.inputs),
        reference=answers if replies else _shown(labels),
        reply=str(outputs["answer"] or "(It gave no answer.)") if replies else _shown(outputs),
        score=record.score,
    )


def _shown(fields: Mapping[str, Any]) -> str:
    texts = {
        name: each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for name, each in fields.items()
    }
    return "\n".join(f"{name}: {text}" if len(texts) > 1 else text for name, text in texts.items())
