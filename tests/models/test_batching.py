"""Calls from several threads to one embedded model."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from dspy import lm15

from honed.core.errors import Cancelled
from honed.core.run import Run, running
from honed.models.embedded.batching import SIZE, Batcher
from honed.models.embedded.chat import ChatEngine
from honed.models.embedded.decoder import Decoder
from honed.models.embedded.store import converted
from honed.models.embedded.transformer import Transformer
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway

from support import CHAT, READER

SEA, FOOD = "You answer questions about the sea. " * 5, "You are a cook."
FISH = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "lives_in_fresh_water": {"type": "boolean"}, "legs": {"enum": [0, 4]}},
    "required": ["name", "lives_in_fresh_water", "legs"],
    "additionalProperties": False,
}


def request(text, system=None, max_tokens=12, **config):
    config = lm15.Config(max_tokens=max_tokens, logprobs=0, **config)
    return lm15.Request(CHAT, (lm15.Message.user(text),), system=system, config=config)


STORIES = [request(f"Tell a long story about {count} owls.") for count in range(2, 6)]
MIXED = [
    request("Why is it salty?", SEA, 20),
    request("Name a fish.", SEA, response_format={"type": "json_schema", "schema": FISH}, max_tokens=30),
    request("Count to ten.", stop=("4",)),
    request("Invent a dish.", FOOD, temperature=0.9, seed=7),
    request("Say yes.", FOOD, 1),
    request("Name a shark.", SEA, response_format={"type": "json_schema", "schema": FISH}, max_tokens=30),
    request("The tide came in. " * 105 + "What came in?", SEA, 6),
    *STORIES,
]


def said(response):
    return response.text, response.logprobs, response.finish_reason


def together(work, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(work, items))


@pytest.fixture(scope="module")
def model():
    return converted(CHAT.removeprefix("local/"), "lm")


@pytest.fixture(scope="module")
def engine(model):
    return ChatEngine(model)


@pytest.fixture(scope="module")
def stories(engine):
    return [said(engine.complete(each)) for each in STORIES]


@pytest.fixture
def passes(monkeypatch):
    """The number of rows in each pass over a chat model's weights."""
    read, sizes = Transformer.read, []

    def counted(self, memory, first, tokens, *rest, **named):
        sizes.append(len(tokens))
        return read(self, memory, first, tokens, *rest, **named)

    monkeypatch.setattr(Transformer, "read", counted)
    return sizes


def test_a_compile_sends_a_chat_model_several_rows_at_once():
    gateway = Gateway([ModelEntry(name=CHAT)])
    assert (gateway.concurrency(batched=True), gateway.concurrency(batched=False)) == (SIZE, 1)


def test_a_chat_reply_does_not_depend_on_its_batch_or_the_cache(engine, passes):
    batched = together(engine.complete, MIXED)
    assert 1 < max(passes) <= SIZE
    assert [said(each) for each in batched] == [said(engine.complete(each)) for each in MIXED]
    assert sum(each.usage.cache_read_tokens > 30 for each in batched) >= 3


def test_a_readers_reply_does_not_depend_on_its_batch():
    reader = Gateway([ModelEntry(name=READER)]).models[READER].engine
    asked = [
        request(f"{'It rained. ' * 9 * n}The depot has {n} vans. How many vans?", None, 8 + n % 2) for n in range(9)
    ]
    assert list(map(said, together(reader.complete, asked))) == [said(reader.complete(each)) for each in asked]


def test_a_cancelled_reply_stops_and_the_others_go_on(engine, stories, monkeypatch):
    cancelled, read = threading.Event(), Transformer.read

    def cancelling(self, memory, first, tokens, *rest, **named):
        if len(tokens) > len(STORIES):
            cancelled.set()
        return read(self, memory, first, tokens, *rest, **named)

    def doomed():
        with running(cancelled=cancelled), pytest.raises(Cancelled):
            engine.complete(request("Write a very long essay about owls.", max_tokens=200))

    monkeypatch.setattr(Transformer, "read", cancelling)
    with ThreadPoolExecutor(1) as pool:
        stopped = pool.submit(doomed)
        assert list(map(said, together(engine.complete, STORIES))) == stories
        cancelled.set()
        stopped.result()


def test_replies_take_turns_where_a_batch_would_change_the_scores(model, stories, monkeypatch, passes):
    read = Transformer.read

    def inexact(self, memory, first, tokens, *rest, **named):
        logits = read(self, memory, first, tokens, *rest, **named)
        return logits * np.float32(1.001) if len(tokens) > 1 else logits

    monkeypatch.setattr(Transformer, "read", inexact)
    assert list(map(said, together(ChatEngine(model).complete, STORIES))) == stories
    assert sum(size > 1 for size in passes) == 1


def test_replies_that_do_not_fit_in_memory_wait_their_turn(model, stories, monkeypatch, passes):
    monkeypatch.setattr("honed.models.embedded.rows.MEMORY", 2 * Transformer(model.folder).row_bytes(512))
    assert list(map(said, together(ChatEngine(model).complete, STORIES))) == stories
    assert max(passes) == 2


def test_a_call_that_waits_for_room_can_be_cancelled(model):
    decoder, cancelled = Decoder(model.folder), threading.Event()
    cancelled.set()
    with decoder.reading([], [1, 50], room=5000) as long:
        with running(cancelled=cancelled), pytest.raises(Cancelled), decoder.reading([], [1], room=1):
            pass
        long.append([60])


def in_one_batch(work, items):
    """What each item's caller gets or raises."""
    batcher, all_joined = Batcher(work), threading.Barrier(len(items))

    def call(item):
        with batcher.joined():
            all_joined.wait()
            try:
                return batcher(item, None, Run())
            except BaseException as error:
                return type(error)

    return together(call, items)


def test_an_error_reaches_only_the_call_that_caused_it():
    assert in_one_batch(lambda batch: [12 // each for each in batch], [1, 0, 3]) == [12, ZeroDivisionError, 4]


def test_an_item_that_was_answered_is_not_run_again_after_an_error():
    answered = []

    def work(batch):
        for each in batch:
            answered.append(12 // each)
            yield each

    in_one_batch(work, [1, 2, 0, 3])
    assert sorted(answered) == [4, 6, 12]


def test_another_thread_takes_over_from_one_that_is_interrupted():
    batches = []

    def work(batch):
        batches.append(batch)
        if len(batches) == 1:
            raise KeyboardInterrupt
        return ["done"] * len(batch)

    outcomes = in_one_batch(work, [1, 2, 3])
    assert (outcomes.count(KeyboardInterrupt), outcomes.count("done")) == (1, 2)


def test_a_model_with_recurrent_layers_is_batched_and_cached_too(model, project, monkeypatch):
    """LFM2's architecture with random weights. Its convolutions keep a state that each token replaces."""
    import torch
    from transformers import AutoTokenizer, Lfm2Config, Lfm2ForCausalLM

    tokenizer = AutoTokenizer.from_pretrained(model.folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "max_position_embeddings": 1024, "initializer_range": 0.1}
    layers = {"num_hidden_layers": 2, "layer_types": ["conv", "full_attention"]}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    Lfm2ForCausalLM(Lfm2Config(vocab_size=len(tokenizer), **sizes, **layers, **heads)).save_pretrained("hybrid")
    tokenizer.save_pretrained("hybrid")
    monkeypatch.setenv("HONED_CACHE", str(project / "cache"))
    engine = ChatEngine(converted(str(project / "hybrid"), "lm"))
    alone = [said(engine.complete(each)) for each in MIXED]
    assert list(map(said, together(engine.complete, MIXED))) == alone
