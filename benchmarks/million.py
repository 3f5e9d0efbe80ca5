"""A million chunks from end to end: memory, a kill and a resume, an update, opening, and queries against flat search.

The text and the encoder are synthetic. Each step runs `honed.index` or `honed.open_index` in a process of its own,
with the stand-in in the place of the encoder's model. It needs Linux, and 8 GB of disk for a million.
"""

import argparse
import json
import os
import platform
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np

from honed.core.settings import cores

from harness import _processor, timed

WIDTH, DIRECTIONS, TOPICS = 384, 64, 500
VOCABULARY, TOPIC_WORDS = 500_000, 40
QUERIES, PASSAGES_A_FILE, TEAMS = 200, 10, 100


def passages(count, words, seed):
    """Each opens with its topic's name. A quarter of its words are that topic's, and the rest follow Zipf's law."""
    random, syllables = np.random.default_rng(seed), [a + b for a in "bdfgklmnprstvz" for b in "aiou"]
    spelled = np.array(["".join(each) for each in np.random.default_rng(0).choice(syllables, (VOCABULARY, 4))], object)
    for start in range(0, count, 10_000):
        topics = random.integers(TOPICS, size=(min(10_000, count - start), 1))
        ranks = (VOCABULARY ** random.random((len(topics), words))).astype(int) - 1
        ranks[:, ::4] = 10_000 + topics * TOPIC_WORDS + random.integers(TOPIC_WORDS, size=ranks[:, ::4].shape)
        for topic, row in zip(topics.ravel().tolist(), spelled[ranks].tolist(), strict=True):
            yield f"topic{topic} {' '.join(row)}."


def write_corpus(shape, count, words):
    """A tenth of the documents are public. Each of the others is for all staff or for one team."""

    def access(number):
        return [] if number % 10 == 0 else ["staff", f"team{number % TEAMS}"]

    texts = passages(count, words, seed=1)
    if shape == "jsonl":
        with Path("corpus.jsonl").open("w") as file:
            for number, text in enumerate(texts):
                row = {"_id": f"{zlib.crc32(b'%d' % number):08x}-{number}", "title": f"Page {number}", "text": text}
                print(json.dumps(row | ({"access": access(number)} if access(number) else {})), file=file)
        return "corpus.jsonl"
    for number in range(count // PASSAGES_A_FILE):
        path = Path("docs", str(number // 1000), f"{number}.md")
        path.parent.mkdir(parents=True, exist_ok=True)
        front = f"---\naccess: {json.dumps(access(number))}\n---\n" if access(number) else ""
        path.write_text(front + "\n\n".join(f"## Part {part}\n\n{next(texts)}" for part in range(PASSAGES_A_FILE)))
    return "docs"


def edit(corpus):
    new = list(passages(3, 60, seed=3))
    if corpus == "docs":
        for number, text in enumerate(new):
            Path(f"docs/0/{number}.md").write_text(text)
    else:
        with Path(corpus).open("a") as file:
            file.writelines(json.dumps({"_id": f"new{at}", "text": text}) + "\n" for at, text in enumerate(new))


def use_stand_in(die_after=None):
    """A text's vector lies near its topic's centre, in 64 directions as in vectors.py, and depends on nothing else."""
    from honed.models import encoding

    random = np.random.default_rng(0)
    centres = random.standard_normal((TOPICS, DIRECTIONS), "f")
    basis = random.standard_normal((DIRECTIONS, WIDTH), "f") / DIRECTIONS**0.5
    noise = random.standard_normal(2**22, "f")
    windows = np.lib.stride_tricks.sliding_window_view(noise, DIRECTIONS + WIDTH)

    class StandIn:
        default, revision, context, done = encoding.Encoder.default, "synthetic", 256, 0

        def __init__(self, *_):
            self.entry = encoding.encoder_entry("synthetic", Path())

        def token_starts(self, text):
            return [word.start() for word in re.finditer(r"\S+", text)]

        def tuned(self, _):
            return self

        def encode(self, texts, kind="query"):
            if die_after is not None and self.done >= die_after:
                print(json.dumps({"embedded": self.done}), flush=True)
                os.kill(os.getpid(), signal.SIGKILL)
            self.done += len(texts)
            topics = [int(found[1]) if (found := re.search(r"topic(\d+)", text)) else 0 for text in texts]
            hashes = np.array([zlib.crc32(text.encode()) for text in texts])
            own = (windows[hashes % len(windows)] + windows[hashes // 1031 % len(windows)]) / 2**0.5
            found = np.einsum("td,dw->tw", centres[topics] + own[:, :DIRECTIONS], basis) + 0.3 * own[:, DIRECTIONS:]
            return found / np.linalg.norm(found, axis=1, keepdims=True)

    encoding.Encoder = StandIn


def own(file, field):
    return int(re.search(rf"^{field}:\s*(\d+)", Path("/proc/self", file).read_text(), re.MULTILINE)[1])


def build(corpus, out, die_after=None):
    import honed

    use_stand_in(die_after and int(die_after))
    result = honed.index(corpus, out, encoder="synthetic")
    return {name: getattr(result, name) for name in ("documents", "chunks", "embedded", "vectors")}


def first_query(out, *roles):
    """With none of the index in the page cache."""
    import honed

    use_stand_in()
    open_index, [query] = honed.open_index, passages(1, 8, seed=2)
    for path in filter(Path.is_file, Path(out).rglob("*")):
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    Path("/proc/self/clear_refs").write_text("5")
    found, before = {"MB resident before": own("status", "VmRSS") // 1024}, own("io", "read_bytes")

    def noted(name, work, **inputs):
        seconds, result = timed(work, **inputs)
        read, peak = (own("io", "read_bytes") - before) / 2**20, own("status", "VmHWM") // 1024
        found[name] = f"{seconds * 1000:.0f} ms, {read:.1f} MB read so far, peak {peak} MB"
        return result

    with honed.caller("ann", roles=roles):
        assert len(noted("query", noted("open", open_index, folder=out), query=query).hits) == 10
    return found


def queries(out):
    import honed

    use_stand_in()
    search, texts, found = honed.open_index(out), list(passages(QUERIES, 8, seed=2)), {}
    for role in ("staff", "team7"):
        with honed.caller("ann", roles=[role]):
            found[f"hybrid ms as {role}"] = [median(lambda text: search(query=text), texts)[0] for _ in range(2)][1]
    return found


def against_flat(out):
    import faiss

    import honed

    use_stand_in()
    faiss.omp_set_num_threads(1)
    search, texts = honed.open_index(out), list(passages(QUERIES, 8, seed=2))
    snapshot, flat = search.index.snapshot, faiss.IndexFlatIP(WIDTH)
    flat.add(np.load(snapshot.folder / "vectors.npy", "r"))
    asked = snapshot.encoder.encode(texts)
    slow, _ = median(lambda vector: flat.search(vector[None], 10), asked[:30])
    for _ in range(2):
        fast, found = median(lambda vector: snapshot.vectors.search(vector, 10)[0], asked)
        with honed.caller("ann", roles=["staff"]):
            whole, _ = median(lambda text: search(query=text), texts)
    recall = statistics.mean(len({*a} & {*b}) / 10 for a, b in zip(found, flat.search(asked, 10)[1], strict=True))
    return {
        "recall@10": round(recall, 3),
        "flat faiss": f"{slow} ms",
        "vectors": f"{fast} ms, {slow / fast:.0f}x",
        "whole hybrid query": f"{whole} ms, {slow / whole:.1f}x",
    }


def median(work, inputs):
    seconds, results = zip(*(timed(work, each) for each in inputs), strict=True)
    return round(1000 * statistics.median(seconds), 2), results


def step(label, work, *arguments):
    started, command = time.perf_counter(), [sys.executable, __file__, "--step", work.__name__, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed, (_, _, used) = process.stdout.read(), os.wait4(process.pid, 0)
    cost = f"{time.perf_counter() - started:.0f} s, {used.ru_utime + used.ru_stime:.0f} s of CPU"
    found = json.loads(printed)
    print(f"{label} ({cost}, peak {used.ru_maxrss // 1024} MB): {'; '.join(f'{k} {v}' for k, v in found.items())}")
    return found


def megabytes(path):
    return sum(each.stat().st_size for each in [path, *path.rglob("*")] if each.is_file()) // 2**20


def main(size, shape, words, compare, update):
    corpus = write_corpus(shape, size, words)
    print(f"{corpus}: {megabytes(Path(corpus))} MB")
    killed = step("killed half way through embedding", build, corpus, "index", size // 2)
    resumed = step("resumed", build, corpus, "index")
    [snapshot] = Path("index").glob("*/index.json")
    twice = killed["embedded"] + resumed["embedded"] - resumed["chunks"]
    print(f"embedded twice: {twice}; in the folder: {', '.join(each.name for each in Path('index').iterdir())}")
    parts = sorted(((megabytes(each), each.name) for each in snapshot.parent.iterdir()), reverse=True)
    print(f"on disk: {megabytes(Path('index'))} MB ({', '.join(f'{name} {count}' for count, name in parts[:6])})")
    if compare:
        step("uninterrupted", build, corpus, "whole")
        print(f"the same snapshot: {Path('whole', snapshot.parent.name).exists()}")
    step("cold, seeing all", first_query, "index", "staff")
    step("cold, seeing 11%", first_query, "index", "team7")
    step(f"{QUERIES} queries, twice", queries, "index")
    step("against flat search, whose copy of the vectors is in this peak", against_flat, "index")
    if update:
        edit(corpus)
        step("update of three documents", build, corpus, "index")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1_000_000, help="the number of chunks")
    parser.add_argument("--shape", choices=["jsonl", "folder"], default="jsonl", help="a row a chunk, or ten to a file")
    parser.add_argument("--words", type=int, default=60, help="in each chunk")
    parser.add_argument("--compare", action="store_true", help="also build with no kill, and compare the ids")
    parser.add_argument("--update", action="store_true", help="also change three documents, and index again")
    parser.add_argument("--step", nargs="+", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.step:
        print(json.dumps(globals()[given.step[0]](*given.step[1:])))
    else:
        sys.stdout.reconfigure(line_buffering=True)
        print(f"{_processor()}, {cores()} cores, Python {platform.python_version()}; {given.size:,} synthetic chunks")
        with tempfile.TemporaryDirectory(prefix="honed-benchmark-") as folder:
            os.chdir(folder)
            os.environ["HONED_HOME"] = str(Path(folder, ".honed"))
            main(given.size, given.shape, given.words, given.compare, given.update)
