"""Indexing and queries beside LlamaIndex and Haystack, an update of 1%, and a first answer on web pages.

RIVALS names the Python of an environment with llama-index-core, llama-index-retrievers-bm25,
llama-index-embeddings-huggingface, llama-index-vector-stores-faiss, haystack-ai and sentence-transformers-haystack.
PAGES names a folder with at least 3,000 HTML files.
"""

import json
import os
import random
import shutil
import subprocess
from functools import partial
from pathlib import Path
from statistics import fmean, median

import dspy

import honed
from honed.data.shapes import Queries
from honed.evaluation.ranking import ndcg
from honed.models.embedded.encoders import Encoder
from honed.signatures.values import Hit

from harness import honed as command
from harness import start, timed

PAGES, CHANGED = 3000, 0.01


def beside_rivals(name, data):
    documents = [json.loads(line) for line in (data / name / "corpus.jsonl").read_text(encoding="utf-8").splitlines()]
    rows = Queries(queries=data / name / "queries.jsonl").read(data / name / "qrels" / "test.tsv")
    queries = [row.inputs["query"] for row in rows]

    def write():
        Path(f"{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in documents))
        return f"{name}.jsonl"

    Encoder().encode(["Loading the model is not timed."])
    shutil.rmtree(name, ignore_errors=True)
    indexing, _ = timed(honed.index, write(), name)
    search = honed.open_index(name)
    seconds, found = zip(*(timed(search, query=query) for query in queries), strict=True)
    ours = {"indexing": indexing, "seconds": seconds, "rankings": [[hit.doc_id for hit in each.hits] for each in found]}
    for each in random.Random(0).sample(documents, round(CHANGED * len(documents))):
        each["text"] = f"This has been revised. {each['text']} So has this."
    update, made = timed(honed.index, write(), name)
    print(
        f"{name}: {made.changed} documents updated in {update:.2f} s, {indexing / update:.0f}x as fast as a full build"
    )

    documents = [json.loads(line) for line in (data / name / "corpus.jsonl").read_text(encoding="utf-8").splitlines()]
    job, results = (
        json.dumps({"documents": [each for each in documents if each["text"]], "queries": queries}),
        {"honed": ours},
    )
    for rival in ("llamaindex", "haystack"):
        script = [os.environ["RIVALS"], str(Path(__file__).with_name("rival_indexes.py")), rival]
        done = subprocess.run(script, input=job, stdout=subprocess.PIPE, text=True, check=True)
        results[rival] = json.loads(done.stdout.splitlines()[-1])
    for who, result in results.items():
        ranked = (dspy.Prediction(hits=[Hit(doc_id=i, score=0, text="") for i in ids]) for ids in result["rankings"])
        quality = 100 * fmean(ndcg(dspy.Example(row.labels), each) for row, each in zip(rows, ranked, strict=True))
        query = median(result["seconds"])
        print(
            f"{name}, {who}: nDCG@10 {quality:.1f}; "
            f"indexing {result['indexing']:.1f} s ({result['indexing'] / indexing:.1f}x); "
            f"a query {1000 * query:.1f} ms ({query / median(seconds):.1f}x)",
            flush=True,
        )


def pages(data):
    """Each step is a command in a new process. The answer comes from a `rag` that is registered with no search."""
    source = Path(os.environ["PAGES"])
    files = random.Random(0).sample(sorted(each for each in source.rglob("*.html") if each.is_file()), PAGES)
    for each in files:
        (target := "pages" / each.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(each, target)
    Path("pages.csv").write_text("question,answer\n" + "".join(f"What is {n} plus one?,{n + 1}\n" for n in range(4)))
    Path("pages.yaml").write_text("{name: pages, program: rag, corpus: pages, data: pages.csv, optimizer: none}")
    compiling, _ = timed(command, "compile", "pages.yaml")
    answering, result = timed(command, "run", "pages@candidate", "Which port does PostgreSQL listen on by default?")
    print(f"{PAGES} pages: a first answer after {compiling:.0f} + {answering:.1f} s: {result['answer']!r}")
    for each in files[: round(CHANGED * PAGES)]:
        target = "pages" / each.relative_to(source)
        target.write_bytes(target.read_bytes().replace(b"<p>", b"<p>Revised. "))
    update, made = timed(command, "index", "pages")
    print(f"{made['chunks']} chunks; {made['changed']} pages updated in {update:.1f} s, {made['embedded']} embedded")
    searching, _ = timed(command, "search", made["folders"][0], "default port")
    print(f"honed search takes {searching:.1f} s")


start(__doc__, **{name: partial(beside_rivals, name) for name in ("cranfield", "scifact")}, pages=pages)
