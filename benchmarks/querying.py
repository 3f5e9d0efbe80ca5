"""`sql` on geoquery and on the sample shop: how much comes from precedents, and what a small model adds."""

import json
import random
import re
import time
from pathlib import Path
from statistics import fmean

import dspy

import honed
from honed.evaluation.execution import execution
from honed.models.entry import DEFAULT_CHAT
from honed.programs.tabular.describing import described
from honed.tools.sql.database import Database
from honed.tools.sql.results import QueryError

import harness

SHOP = Path(__file__).resolve().parents[1] / "data" / "samples" / "helpdesk" / "shop"
SAMPLED = 40


def rows_of(path):
    return [dspy.Example(json.loads(line)).with_inputs("question") for line in path.read_text().splitlines()]


def template(sql):
    return re.sub(r"'[^']*'", "?", sql)


def show(name, program, rows, known=()):
    """`known` are the rows that it was compiled on."""
    seen, started = {template(each.sql) for each in known}, time.process_time()
    results = [(row, program(question=row.question)) for row in rows]
    print(f"{name}: {1000 * (time.process_time() - started) / len(rows):.0f} ms of CPU a row", flush=True)
    groups = {"all": results, "answered": [each for each in results if each[1].rows.sql]}
    for label, wanted in (("template seen", True), ("template unseen", False)) if seen else ():
        groups[label] = [each for each in results if (template(each[0].sql) in seen) == wanted]
    for label, group in filter(lambda each: each[1], groups.items()):
        score, abstained = fmean(execution(*each) for each in group), sum(not each[1].rows.sql for each in group)
        print(f"  {label}: {100 * score:.1f} on {len(group)} rows, {abstained} abstained", flush=True)


def geoquery(data):
    files = {name: data / "geoquery" / f"{name}.jsonl" for name in ("train", "dev", "test")}
    database = data / "geoquery" / "db.sqlite"
    harness.compile_experiment(name="geoquery", program="sql", database=database, data=files, budget={"minutes": 3})
    program, test = honed.load("geoquery@candidate"), rows_of(files["test"])
    known = rows_of(files["train"]) + rows_of(files["dev"])
    show("compiled", program, test, known)
    show(f"compiled, on the rival's {SAMPLED}", program, random.Random(0).sample(test, SAMPLED))
    for count in (30, 0):
        (fewer := program.deepcopy()).precedents.fit(some := random.Random(0).sample(known, count))
        show(f"with {count} solved questions", fewer, test, some)


def shop(data):
    files = {"train": SHOP / "questions.jsonl", "test": SHOP / "questions-test.jsonl"}
    harness.compile_experiment(name="shop", program="sql", database=SHOP / "shop.sqlite", data=files, optimizer="none")
    for name in ("shop.sqlite", "tables", "shop.xlsx"):
        program = honed.load("shop@candidate", database=SHOP / name)
        show(name, program, rows_of(files["test"]), rows_of(files["train"]))


def model(data):
    """The default embedded model writing every query, with the compiled program's prompt."""
    program = honed.load("geoquery@candidate")
    program.writer.ask_below.value = 2.0
    program.database.settings = program.database.settings.model_copy(update={"min_confidence": 2.0})
    show("the model alone", program, random.Random(0).sample(rows_of(data / "geoquery" / "test.jsonl"), SAMPLED))


def rival(data):
    """`dspy.Predict` on the same model, given the same tables and three labelled demos."""
    from stock import TransformersEngine

    database = Database(data / "geoquery" / "db.sqlite")
    tables = described(list(database.tables.values()), database, None)
    write = dspy.Predict(dspy.Signature("question -> sql", f"Write the query that answers the question, {tables}"))
    write = dspy.LabeledFewShot(k=3).compile(write, trainset=rows_of(data / "geoquery" / "train.jsonl"))
    lm = dspy.LM("stock", engine=TransformersEngine(DEFAULT_CHAT.removeprefix("local/"), 160), cache=False)

    def program(question):
        try:
            with dspy.context(lm=lm):
                return dspy.Prediction(rows=database.query(write(question=question).sql))
        except (QueryError, dspy.AdapterParseError):
            return dspy.Prediction(rows=database.nothing())

    show("stock DSPy", program, random.Random(0).sample(rows_of(data / "geoquery" / "test.jsonl"), SAMPLED))


if __name__ == "__main__":
    harness.start(__doc__, geoquery=geoquery, shop=shop, model=model, rival=rival)
