"""Each retrieval source on hotpotqa, the tree on broad questions, and what an update costs.

SPLIT names the rows, and is `test` unless it is set. WRITER names the model for the part `written`. Times are CPU time.
"""

import json
import os
import random
import shutil
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np

import honed
from honed.core.run import running
from honed.data.shapes import Queries, Questions
from honed.evaluation.metrics import f1
from honed.evaluation.records import score
from honed.evaluation.statistics import compare
from honed.models.embedded.encoders import Encoder
from honed.models.entry import DEFAULT_READER, ModelEntry
from honed.models.gateway import Gateway
from honed.programs.base import serve
from honed.programs.rag import Rag
from honed.retrieval.clustering import DEEPEST, cluster, unit
from honed.retrieval.graph import Graph, mention_type, write_graph
from honed.retrieval.walking import HUB

from harness import start

HERE, SPLIT = Path(__file__).resolve().parent, os.environ.get("SPLIT", "test")
WRITER = os.environ.get("WRITER", "local/HuggingFaceTB/SmolLM2-360M-Instruct")
INDEXES = {"plain": {}, "graph": {"graph": "names"}, "parents": {"child_tokens": 48}, "tree": {"tree": "extractive"}}
SOURCES = {
    "hybrid": ("plain", 0.5, 1),
    "BM25": ("plain", 0.0, 1),
    "dense": ("plain", 1.0, 1),
    "hybrid + hop": ("plain", 0.5, 2),
    "hybrid + graph": ("graph", 0.5, 1),
    "graph + hop": ("graph", 0.5, 2),
    "parents": ("parents", 0.5, 1),
    "tree": ("tree", 0.5, 1),
}
"""Each one's index, the embeddings' share, and its hops."""
TIMED_ROWS, WRITTEN_ROWS, MILLION = 20, 12, 1_000_000


def cpu(work, *arguments, **keywords):
    started = time.process_time()
    result = work(*arguments, **keywords)
    return time.process_time() - started, result


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def write(name, documents):
    Path(name).write_text("".join(json.dumps(each) + "\n" for each in documents))
    return name


def recall(ids, gold):
    return 100 * len(set(ids) & set(gold)) / len(gold)


def build(data):
    """The plain index from nothing, and each other on top of it. Then each again with 1% of the documents changed."""
    documents = lines(data / "hotpotqa" / "corpus.jsonl")
    changed = set(random.Random(0).sample(range(len(documents)), len(documents) // 100))
    revised = [
        each | {"text": "It was revised. " * (at in changed) + each["text"]} for at, each in enumerate(documents)
    ]
    Encoder().encode(["Loading the model is not timed."])
    for name, settings in INDEXES.items():
        if settings:
            shutil.rmtree(name, ignore_errors=True)
            shutil.copytree("plain", name)
        full, _ = cpu(honed.index, write("corpus.jsonl", documents), name, **settings)
        shutil.copytree(name, f"{name}-updated", dirs_exist_ok=True)
        update, _ = cpu(honed.index, write("corpus.jsonl", revised), f"{name}-updated")
        size = sum(each.stat().st_size for each in Path(name).rglob("*")) / 1e6
        print(f"{name}: built in {full:.1f} s, updated in {update:.1f} s, {size:.1f} MB", flush=True)


def answer(sources, rows):
    """The sources take turns on each row. Recall is of the five passages that `passages: 5` would take."""
    programs, records = {}, {name: [] for name in sources}
    for name, (index, share, hops) in sources.items():
        rag = programs[name] = serve(Rag(honed.open_index(index).index), Gateway([ModelEntry(name=DEFAULT_READER)]))
        rag.search.dense_weight.value, rag.hops.value = share, hops
        rag(question="Is loading the models timed?")
    memo = {}
    for at, row in enumerate(rows):
        for name, rag in programs.items():
            # After the timed rows, what another source has already had a model read is not read again.
            with running(memo=memo if at >= TIMED_ROWS else None):
                seconds, record = cpu(score, rag, row, f1)
                found = [hit.doc_id for hit in rag.retrieve(row.inputs["question"], None, "plain", 5)]
            records[name].append((seconds, record, recall(found, row.labels["gold_ids"])))
    first = [record for _, record, _ in next(iter(records.values()))]
    for name, results in records.items():
        seconds, scored, recalls = zip(*results, strict=True)
        calls, gain = fmean(sum(e.kind == "lm" for e in each.events) for each in scored), compare(first, scored)
        print(
            f"{name}: recall@5 {fmean(recalls):.1f}, F1 {100 * fmean(each.score for each in scored):.1f} "
            f"({gain.low:+.1f} to {gain.high:+.1f}), {calls:.2f} calls, {fmean(seconds[:TIMED_ROWS]):.2f} s a row, "
            f"{sum(bool(each.error) for each in scored)} errors in {len(scored)} rows",
            flush=True,
        )


def hotpot(data):
    answer(SOURCES, Questions().read(data / "hotpotqa" / f"{SPLIT}.jsonl"))


def written(data):
    """A model's graph, on the gold passages of a few rows and the three others that hybrid search puts first."""
    rows = random.Random(0).sample(Questions().read(data / "hotpotqa" / f"{SPLIT}.jsonl"), WRITTEN_ROWS)
    search, wanted = honed.open_index("plain"), set()
    for row in rows:
        found = [hit.doc_id for hit in search(query=row.inputs["question"]).hits]
        wanted |= {*row.labels["gold_ids"], *[each for each in found if each not in row.labels["gold_ids"]][:3]}
    corpus = write("few.jsonl", [each for each in lines(data / "hotpotqa" / "corpus.jsonl") if each["_id"] in wanted])
    for graph in ("none", "names", "written"):
        seconds, made = cpu(honed.index, corpus, f"few-{graph}", graph=graph, writer=WRITER)
        print(f"{graph}: {made.chunks} chunks in {seconds:.1f} s", flush=True)
    mentions = honed.open_index("few-written").index.snapshot.graph.mentions
    print(f"The model gave {(mentions['relation'] != b'').sum()} of {len(mentions)} mentions.")
    answer({graph: (f"few-{graph}", 0.5, 1) for graph in ("none", "names", "written")}, rows)


def broad(data):
    """The sample's broad questions are model-labelled. Cranfield's queries have about eight documents each."""
    sample, cranfield = HERE.parent / "data" / "samples" / "helpdesk", data / "cranfield"
    asked = [each for each in lines(HERE / "broad_questions.jsonl") if (each["split"] == "test") == (SPLIT == "test")]
    narrow = [each for each in lines(sample / "questions.jsonl") if each.get("gold_ids")]
    queries = Queries(queries=cranfield / "queries.jsonl").read(cranfield / "qrels" / f"{SPLIT}.tsv")
    for name, corpus, rows, k in (
        ("sample, broad", sample / "articles", asked, 5),
        ("sample, narrow", sample / "articles", narrow, 1),
        ("cranfield", cranfield / "corpus.jsonl", [{"question": r.inputs["query"], **r.labels} for r in queries], 10),
    ):
        written = {"written tree": {"tree": "written"}} if name != "cranfield" else {}
        for source, settings in (INDEXES | written).items():
            honed.index(corpus, corpus.stem, **{"graph": "none", "tree": "none", "child_tokens": 0} | settings)
            search = honed.open_index(corpus.stem)
            found = ([hit.doc_id for hit in search(query=row["question"], k=k).hits] for row in rows)
            points = fmean(recall(ids, row["gold_ids"]) for ids, row in zip(found, rows, strict=True))
            print(f"{name} ({len(rows)} rows), {source}: recall@{k} {points:.1f}", flush=True)


def million(data):
    """The graph's arrays and the tree's clusters for a million made-up chunks, whose names follow Zipf's law."""
    draws, owners, folder = np.random.default_rng(0), np.arange(MILLION), Path(tempfile.mkdtemp(dir="."))
    mentions = np.zeros(15 * MILLION, mention_type(written=False))
    mentions["key"], mentions["row"] = draws.zipf(1.2, len(mentions)), owners.repeat(15)
    seconds, _ = cpu(write_graph, mentions, MILLION, folder)
    size = sum(each.stat().st_size for each in folder.rglob("*")) / 1e6
    print(f"15 million mentions: sorted and written in {seconds:.1f} s, {size:.0f} MB")
    for name, allowed in (("everything", None), ("ten documents", owners >= MILLION - 10)):
        seconds, _ = cpu(Graph(folder, owners).rows, 1, allowed, HUB)
        print(f"the largest hub, for a caller who may see {name}: {1000 * seconds:.1f} ms")
    shutil.rmtree(folder)
    vectors = draws.standard_normal((2000, 384), np.float32)[draws.integers(2000, size=MILLION)]
    for block in np.split(vectors, 100):
        block[:] = unit(block + draws.standard_normal(block.shape, np.float32))
    branches = np.full((MILLION, DEEPEST), -1, np.int8)
    full, _ = cpu(cluster, owners, vectors, branches)
    branches[::1000] = -1
    update, _ = cpu(cluster, owners, vectors, branches)
    print(f"clustered in {full:.0f} s, {(branches >= 0).sum(axis=1).max()} deep; 1,000 new chunks in {update:.0f} s")


if __name__ == "__main__":
    start(__doc__, build=build, hotpot=hotpot, written=written, broad=broad, million=million)
