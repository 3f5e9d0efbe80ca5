"""Default settings on the other public sets, as a check that nothing suits only xquad-en and banking77."""

from functools import partial

from harness import compile_experiment, start


def searching(name, data):
    files = {split: data / name / "qrels" / f"{split}.tsv" for split in ("train", "test")}
    compile_experiment(name=name, program="search", corpus=data / name / "corpus.jsonl", data=files)


def clinc150(data):
    files = {split: data / "clinc150" / f"{split}.csv" for split in ("train", "dev", "test")}
    compile_experiment(name="clinc150", program="router", data=files)


def hotpotqa(data):
    files = {split: data / "hotpotqa" / f"{split}.jsonl" for split in ("train", "dev", "test")}
    compile_experiment(name="hotpotqa", program="rag", corpus=data / "hotpotqa" / "corpus.jsonl", data=files)


start(
    __doc__,
    scifact=partial(searching, "scifact"),
    cranfield=partial(searching, "cranfield"),
    clinc150=clinc150,
    hotpotqa=hotpotqa,
)
