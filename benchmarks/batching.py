"""Embedded models' requests a second: one at a time against 8 threads, on passages of xquad-en."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from dspy import lm15

from honed.data.corpus import read_corpus
from honed.models.embedded.batching import SIZE
from honed.models.entry import ModelEntry
from honed.models.metered import Metered

from harness import start, timed

SMOL, FLAN = "local/HuggingFaceTB/SmolLM2-360M-Instruct", "local/google/flan-t5-base"
ROUNDS = 2


def questions(data, count):
    """Questions on different passages of 110 to 190 words, each with its passage."""
    folder = data / "xquad-en"
    passages = {document.id: document.text for document in read_corpus(folder / "corpus.jsonl").documents}
    rows = map(json.loads, (folder / "test.jsonl").read_text(encoding="utf-8").splitlines())
    asked = {row["gold_ids"][0]: row["question"] for row in rows}
    fitting = ((passages[id], question) for id, question in asked.items() if 110 <= len(passages[id].split()) <= 190)
    return list(itertools.islice(fitting, count))


def reading(model, count, data):
    prompts = [f"{passage}\n\nAnswer in a few words: {question}" for passage, question in questions(data, count)]
    measure(model, "long prompts, short replies", prompts, 12)


def writing(model, count, data):
    prompts = [f"Write a long essay on this question: {question}" for _, question in questions(data, count)]
    measure(model, "short prompts, long replies", prompts, 64)


def measure(model, job, prompts, limit):
    engine, config = Metered(ModelEntry(name=model)).engine, lm15.Config(max_tokens=limit, logprobs=0)
    requests = [lm15.Request(model, (lm15.Message.user(prompt),), config=config) for prompt in prompts]

    def answer(threads, requests):
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(engine.complete, requests))

    answer(SIZE, requests[:SIZE])
    wall, processor, replies = dict.fromkeys((1, SIZE), 0.0), dict.fromkeys((1, SIZE), 0.0), []
    # The two take turns, so that a busy moment slows them alike.
    for threads in (1, SIZE) * ROUNDS:
        before = time.process_time()
        seconds, responses = timed(answer, threads, requests)
        wall[threads] += seconds
        processor[threads] += time.process_time() - before
        replies.append([(response.text, response.logprobs[0].logprob) for response in responses])
    read = sum(response.usage.input_tokens for response in responses) / len(requests)
    written = sum(response.usage.output_tokens for response in responses) / len(requests)
    varied = sum(len(set(versions)) > 1 for versions in zip(*replies, strict=True))
    rate = {threads: ROUNDS * len(requests) / seconds for threads, seconds in wall.items()}
    print(
        f"{model}, {job} ({read:.0f} tokens in, {written:.0f} out): {rate[1]:.2f} requests a second one at a time, "
        f"{rate[SIZE]:.2f} from {SIZE} threads; {wall[1] / wall[SIZE]:.2f}x as fast, "
        f"{processor[1] / processor[SIZE]:.2f}x in processor time; "
        f"{varied} of {len(requests)} replies varied in text or log-probability",
        flush=True,
    )


start(
    __doc__,
    chat_reading=partial(reading, SMOL, 16),
    chat_writing=partial(writing, SMOL, 8),
    seq2seq=partial(reading, FLAN, 32),
)
