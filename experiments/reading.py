"""Reading a program's labelled files: for a compile, and for a version that is scored later."""

from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path

import dspy

from honed.bundles.manifest import Labelling, Manifest
from honed.core import settings
from honed.core.errors import InputError
from honed.core.parts import walk
from honed.core.words import count
from honed.data import splits
from honed.data.anonymising import RowAnonymiser
from honed.data.mail import body_of
from honed.data.rows import Row
from honed.data.shapes import LABELLED_BY, Messages, Questions, Shape, one_spelling
from honed.experiments.experiment import Experiment
from honed.experiments.labels import shape_of
from honed.experiments.operating.accepted import REGRESSION, TRAIN, accepted_rows, joined
from honed.experiments.privacy import anonymiser_for
from honed.programs.router import Router
from honed.programs.routing.material import spoken
from honed.retrieval.index import snapshot_of
from honed.tools.database import StoreError

READS_ROWS = ("gepa", "mipro", "simba")
FEWEST_GROUPS = 12
"""With fewer gold documents than this, keeping each on one side would leave too little to split."""


def ledger(name: str) -> Path:
    return settings.home() / "splits" / f"{name}.json"


def read_rows(
    experiment: Experiment, shape: Shape, privacy: RowAnonymiser, notes: list[str]
) -> tuple[splits.Splits, list[Row]]:
    files = {
        name: path for name, path in [*experiment.data, ("must_pass", experiment.must_pass)] if isinstance(path, Path)
    }
    given = {name: shape.read(path) for name, path in files.items()}
    if "train" not in given:
        told = [(name, each) for name, each in experiment.intents.items() if each.description or name != "oos"]
        given["train"] = [
            Messages.of(each.description or spoken(name), name, f"intents: {name}") for name, each in told
        ]
    given["train"] += [row for path in experiment.data.extra for row in shape.read_either(path)]
    if experiment.data.reviewed:
        given |= _reviewed(experiment, shape, given["train"], notes)
    given = privacy.files(given, shape)
    if drafted := sum(row.labels.get(LABELLED_BY) == "model" for rows in given.values() for row in rows):
        unread = count(drafted, "row is", "rows are")
        notes.append(f"{unread} model-labelled and not yet reviewed, so the score is only a rough guide.")
    if isinstance(shape, Messages):
        known = [row.stratum for row in given["train"]]
        given = {name: one_spelling(rows, known) for name, rows in given.items()}
        labels = {row.stratum for row in (*given["train"], *given.get(TRAIN, ()))}
        if len(labels := labels | experiment.intents.keys()) < 2:
            source = files.get("train", "intents")
            raise InputError(f'{source} has only one label, "{labels.pop()}". A router needs at least two.')
        if unseen := sorted({row.stratum for rows in given.values() for row in rows} - labels - {"oos"}):
            notes.append(f"No train row has the label {', '.join(unseen[:5])}, so those rows will be wrong.")
    if isinstance(shape, Questions) and (blank := sum(not row.labels["answers"] for row in given["train"])):
        if blank == len(given["train"]):
            raise InputError(f'{files["train"]}: "answers" is empty in every row. Fill it in.')
        notes.append(f"{files['train'].name} has {count(blank, 'row')} with no answer, which means unanswerable.")
    must_pass, taught, regression = (given.pop(name, []) for name in ("must_pass", TRAIN, REGRESSION))
    if not experiment.group and len({row.group for row in given["train"] if row.group}) < FEWEST_GROUPS:
        given = {name: [replace(row, group=None) for row in rows] for name, rows in given.items()}

    rows = splits.split(
        given, splits.recall(ledger(experiment.name)), experiment.seed, strict_groups=bool(experiment.group)
    )
    cases = {row.key for row in must_pass}
    if steering := sum(row.key in cases for row in rows.test):
        if steering == len(rows.test):
            raise InputError("Every test row is also in must_pass, which steers the compile. Use other rows for one.")
        both = count(steering, "test row is", "test rows are")
        notes.append(f"{both} also in must_pass, which steers the compile, and so not scored.")
        rows = replace(rows, test=[row for row in rows.test if row.key not in cases])
    notes += rows.notes
    return joined(rows, must_pass, taught, regression, experiment.seed, notes)


def _reviewed(experiment: Experiment, shape: Shape, train: list[Row], notes: list[str]) -> dict[str, list[Row]]:
    try:
        reviewed = accepted_rows(experiment.name, shape, notes, train)
    except StoreError as error:
        raise StoreError(f"{error}. To compile without its reviewed rows, add reviewed: false under data.") from None
    # A row for one caller alone would end a compile whose optimizer writes instructions from the rows.
    if experiment.optimizer.name not in READS_ROWS:
        return reviewed
    closed = any(each.access for each in (shape.documents or {}).values())
    shared = [row for row in reviewed[TRAIN] if not (row.setting.get("private") or (closed and row.setting))]
    if private := len(reviewed[TRAIN]) - len(shared):
        notes.append(f"{experiment.optimizer.name} is not shown {private} reviewed rows that are for one caller alone.")
    return reviewed | {TRAIN: shared}


def rows_for(
    data: Path, manifest: Manifest, module: dspy.Module, labelling: Labelling, read: Sequence[Row] | None = None
) -> list[Row]:
    """The rows of a file that a compiled program meets, with placeholders. They may have been `read` already."""
    snapshot = snapshot_of(module)
    beside = (folder / "queries.jsonl" for folder in data.resolve().parents[:2])
    documents, queries = snapshot.documents if snapshot else None, next(filter(Path.exists, beside), None)
    shape = shape_of(manifest.program, module, labelling, documents, queries)
    # A document may have been deleted since the rows were labelled. The diagnosis then says so.
    given = replace(shape, lost_documents=True).read_either(data) if read is None else read
    rows = anonymiser_for(labelling, documents, manifest.rules).rows(given, shape)
    if read is not None or not isinstance(shape, Messages):
        return rows
    return one_spelling(rows, (label for _, part in walk(module) if isinstance(part, Router) for label in part.labels))


def is_among(row: Row, keys: Container[str]) -> bool:
    """As it stands, or as `honed init --tickets` would have put it in a sheet."""
    text = row.inputs.get("text")
    return row.key in keys or (isinstance(text, str) and Row({"text": body_of(text).text}, {}).key in keys)
