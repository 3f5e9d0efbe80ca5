"""Default settings for search, and for a router with out-of-scope rows."""

from functools import partial

from harness import compile_experiment, start


def searching(name, data):
    files = {split: data / name / "qrels" / f"{split}.tsv" for split in ("train", "test")}
    compile_experiment(name=name, program="search", corpus=data / name / "corpus.jsonl", data=files)


def clinc150(data):
    files = {split: data / "clinc150" / f"{split}.csv" for split in ("train", "dev", "test")}
    compile_experiment(name="clinc150", program="router", data=files)


start(
    __doc__,
    scifact=partial(searching, "scifact"),
    cranfield=partial(searching, "cranfield"),
    clinc150=clinc150,
)
