"""Reading and checking everything that a compile needs, before anything is spent or stored."""

from dataclasses import dataclass, replace
from pathlib import Path

import dspy

from honed.bundles.build import asks_for, construct, program_class
from honed.bundles.bundle import write_code
from honed.bundles.code import gather, is_own
from honed.bundles.manifest import Labelling
from honed.core import settings
from honed.core.errors import InputError
from honed.core.parts import predictors
from honed.core.protocols import Metric
from honed.data import splits
from honed.data.documents import corpus_file, read_corpus
from honed.data.rows import Row
from honed.data.shapes import Messages, Questions, Shape, one_spelling
from honed.experiments.experiment import Experiment
from honed.experiments.labels import default_metric, find_metric, shape_of
from honed.models.embedded.encoders import Encoder
from honed.models.entry import DEFAULT_READER, ModelEntry
from honed.models.gateway import Gateway
from honed.programs.base import serve
from honed.retrieval import store
from honed.retrieval.index import Index, Recipe
from honed.tools.stock import mark_tools

FEWEST_GROUPS = 12
"""With fewer gold documents than this, keeping each on one side would leave too little to split."""


@dataclass(frozen=True)
class Job:
    experiment: Experiment
    program: dspy.Module
    gateway: Gateway
    labelling: Labelling
    metric: Metric
    splits: splits.Splits
    must_pass: list[Row]
    index: Index | None
    notes: list[str]


def ledger(name: str) -> Path:
    return settings.home() / "splits" / f"{name}.json"


def prepare(written: Experiment, folder: Path, scratch: Path) -> Job:
    """The user's code is copied to `scratch / "bundle"` and run from there, so what is scored is what is saved."""
    experiment, name = written.found_from(folder), written.program
    code = write_code(gather(folder, [name, experiment.metric or ""], experiment.include), scratch / "bundle")
    if asks_for(program_class(name, code), "index") != bool(experiment.corpus):
        mend = (
            "Remove corpus, or give its constructor an index parameter" if experiment.corpus else "Add corpus: FOLDER"
        )
        raise InputError(f"The program {name} {'searches no' if experiment.corpus else 'needs a'} corpus. {mend}.")
    documents = read_corpus(experiment.corpus) if experiment.corpus else []

    def make() -> tuple[dspy.Module, Index | None]:
        index = None
        if documents:
            encoder = Encoder(experiment.encoder)
            recipe = Recipe(corpus=f"{written.name}:{written.corpus}", encoder=encoder.name, revision=encoder.revision)
            index = store.build(documents, recipe, scratch / "index")
        return construct(name, code, index, experiment.encoder), index

    # A built-in program's rows can be checked before the slow work of indexing. Another's depend on its code.
    made = make() if is_own(name) else None
    labelling = Labelling(
        metric=written.metric or "", columns=written.columns, group=written.group, margin=written.margin
    )
    given_metric = find_metric(written.metric, name, code) if written.metric else None
    queries = corpus_file(experiment.corpus).with_name("queries.jsonl") if experiment.corpus else None
    shape = shape_of(name, made and made[0], labelling, {each.id for each in documents} or None, queries)
    rows, must_pass, notes = _read_rows(experiment, shape)

    program, index = made or make()
    mark_tools(program)
    labelling = labelling.model_copy(update={"metric": written.metric or default_metric(name, program, rows.train[0])})
    metric = given_metric or find_metric(labelling.metric, name, code)
    gateway = _gateway(experiment, program, notes)
    return Job(experiment, serve(program, gateway), gateway, labelling, metric, rows, must_pass, index, notes)


def _read_rows(experiment: Experiment, shape: Shape) -> tuple[splits.Splits, list[Row], list[str]]:
    files = {name: path for name, path in [*experiment.data, ("must_pass", experiment.must_pass)] if path}
    given = {name: shape.read(path) for name, path in files.items()}
    notes = []
    if isinstance(shape, Messages):
        known = [row.stratum for row in given["train"]]
        given = {name: one_spelling(rows, known) for name, rows in given.items()}
        labels = {row.stratum for row in given["train"]}
        if len(labels) < 2:
            raise InputError(f'{files["train"]} has only one label, "{labels.pop()}". A router needs at least two.')
        if unseen := sorted({row.stratum for rows in given.values() for row in rows} - labels - {"oos"}):
            notes.append(f"No train row has the label {', '.join(unseen[:5])}, so those rows will be wrong.")
    if isinstance(shape, Questions) and (blank := sum(not row.labels["answers"] for row in given["train"])):
        if blank == len(given["train"]):
            raise InputError(f'{files["train"]}: "answers" is empty in every row. Fill it in.')
        notes.append(f"{blank} rows of {files['train'].name} have no answer, and count as unanswerable.")
    must_pass = given.pop("must_pass", [])
    if not experiment.group and len({row.group for row in given["train"] if row.group}) < FEWEST_GROUPS:
        given = {name: [replace(row, group=None) for row in rows] for name, rows in given.items()}

    rows = splits.split(
        given, splits.recall(ledger(experiment.name)), experiment.seed, strict_groups=bool(experiment.group)
    )
    cases = {row.key for row in must_pass}
    if steering := sum(row.key in cases for row in rows.test):
        if steering == len(rows.test):
            raise InputError("Every test row is also in must_pass, which steers the compile. Use other rows for one.")
        notes.append(f"{steering} test rows are also in must_pass, which steers the compile, so they are not scored.")
        rows = replace(rows, test=[row for row in rows.test if row.key not in cases])
    return rows, must_pass, rows.notes + notes


def _gateway(experiment: Experiment, program: dspy.Module, notes: list[str]) -> Gateway:
    for path, predictor in predictors(program).items():
        if predictor.lm is not None:
            raise InputError(f'The predictor "{path}" sets its own LM. Remove that, and list the model under models.')
    if predictors(program) or is_own(experiment.program) or is_own(experiment.metric or ""):
        default = [ModelEntry(name=DEFAULT_READER)] if predictors(program) else []
        gateway = Gateway(experiment.models or default, experiment.rules)
    else:
        gateway = Gateway([])
        if experiment.models or experiment.rules:
            notes.append(f"{experiment.program} prompts no language model, so models and rules have no effect.")
    budget = experiment.budget
    for name, model in gateway.models.items():
        if model.entry.paid and not (budget.usd or budget.lm_calls):
            raise InputError(f"{name} may cost money. Set a limit, such as budget: {{usd: 5}} or {{lm_calls: 2000}}.")
        if budget.usd and model.price is None:
            raise InputError(
                f"The price of {name} is not known, so a usd limit cannot be kept. Add price: {{input: X, output: Y}} "
                "to its entry, in dollars for a million tokens."
            )
        if model.price is None:
            notes.append(f"The price of {name} is not known, so its calls are missing from every cost shown.")
        if budget.usd and model.entry.provider == "server" and not model.entry.price:
            notes.append(f"{name} is on this machine and counts as free. If it relays to a paid model, give its price.")
    return gateway
