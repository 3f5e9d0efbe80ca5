"""Hearing a field while it is written, from each kind of engine."""

import asyncio
import json
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dspy
import numpy as np
import pytest

from honed.core.budget import Budget, Limits
from honed.core.errors import Cancelled, InputError
from honed.core.run import listening, running
from honed.models.binding import Binding
from honed.models.embedded.transformer import Transformer
from honed.models.entry import ModelEntry
from honed.models.errors import ModelError, PromptTooLong
from honed.models.gateway import Gateway
from honed.models.streaming import streamed
from honed.models.tab import open_tab
from honed.programs.base import serve

from support import CHAT, READER, Fault, script

OWN = "server/tiny"
every_format = pytest.mark.parametrize("name", ["openai/gpt-4o-mini", "anthropic/claude-haiku-4-5", "ollama/tiny", OWN])
TEXT = 'She said "ok"\\ 😀\nand\x85left, José.'
AS_JSON = json.dumps({"note": "not this", "answer": TEXT})


def asker(*entries, signature="question -> answer", config=None, **binding):
    models, predictor = [ModelEntry.model_validate(each) for each in entries], dspy.Predict(signature, **config or {})
    predictor.binding = Binding(**{"model": models[0].name, "adapter": "compact", **binding})
    return serve(predictor, Gateway(models))


def heard(predictor, question="Why?"):
    pieces = []
    with streamed(predictor, "answer", pieces.append):
        answer = predictor(question=question).answer
    assert "".join(pieces) == answer
    return pieces


def breaking(after):
    def pieces(text):
        yield text[:after]
        raise ConnectionError

    return pieces


@every_format
@pytest.mark.parametrize("adapter", ["compact", "json"])
def test_a_field_arrives_in_pieces_and_is_metered_as_if_it_had_not(server, name, adapter):
    plain = adapter == "compact"
    server.answer = script(f" {TEXT}\n" if plain else f"```json\n{AS_JSON}\n```")
    signature = "question -> answer" if plain else "question -> note, answer"
    predictor = asker(server.entry(name), signature=signature, adapter=adapter)
    with listening() as events:
        pieces = heard(predictor)
        assert predictor(question="Why?").answer == "".join(pieces) == TEXT
    assert len(pieces) > 8
    assert events[0].usage == events[1].usage
    assert [bool(call.body.get("stream")) for call in server.calls] == [True, False]


def test_openais_responses_api_is_streamed(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    server.answer = script(TEXT)
    assert len(heard(asker("openai/gpt-4o-mini"))) > 8
    assert server.calls[0].path == "/v1/responses"


@every_format
def test_a_cancelled_run_does_not_wait_for_a_silent_server(server, name):
    cancelled, released, pieces = threading.Event(), threading.Event(), []

    def stalling(text):
        yield "Well"
        released.wait(30)
        pieces.append("the server went on")

    def listener(piece):
        pieces.append(piece)
        threading.Timer(0.01, cancelled.set).start()

    server.pieces, predictor = stalling, asker(server.entry(name))
    with running(cancelled=cancelled), streamed(predictor, "answer", listener), pytest.raises(Cancelled):
        predictor(question="Why?")
    assert pieces == ["Well"]
    released.set()


@every_format
def test_a_listeners_exception_comes_back_as_it_is_and_hangs_up(server, name):
    hung_up = threading.Event()

    def endless(text):
        try:
            while not time.sleep(0.002):
                yield "more "
        finally:
            hung_up.set()

    server.pieces, predictor = endless, asker(server.entry(name, concurrency=1))
    with streamed(predictor, "answer", lambda piece: 1 / 0), pytest.raises(ZeroDivisionError):
        predictor(question="Why?")
    assert hung_up.wait(5)
    assert predictor(question="Why?").answer == "OK"


@every_format
def test_a_reply_that_breaks_off_is_paid_for_and_not_repeated(server, name):
    server.answer, server.pieces, pieces, budget = script(TEXT), breaking(8), [], Budget(Limits())
    predictor = asker(server.entry(name, price={"input": 1, "output": 1}))
    with running(budget=budget), streamed(predictor, "answer", pieces.append), pytest.raises(ModelError, match="broke"):
        predictor(question="Why?")
    assert (pieces, budget.calls, budget.usd > 0) == (["She said"], 1, True)


@every_format
def test_a_failure_before_the_first_piece_is_retried(server, name):
    server.answer, ways = script(Fault(500, {"error": {"message": "Oops"}}), AS_JSON), [breaking(14), server.pieces]
    server.pieces = lambda text: ways.pop(0)(text)
    assert len(heard(asker(server.entry(name), signature="question -> note, answer"))) > 8
    assert len(server.calls) == 3


@every_format
def test_errors_are_the_same_as_without_streaming(server, name):
    server.cut_off = True
    with pytest.raises(ModelError, match="Raise max_tokens"):
        heard(asker(server.entry(name)))
    server.answer = script(Fault(400, {"error": {"message": "It exceeds the context length."}}))
    with pytest.raises(PromptTooLong):
        heard(asker(server.entry(name)))


@pytest.mark.parametrize("refuses", [True, False])
def test_a_server_that_cannot_stream_gives_one_piece(server, refuses):
    refusal = Fault(400, {"error": {"message": "You must be verified to stream this model."}})
    server.streams, server.answer = False, lambda call: refusal if refuses and call.body.get("stream") else TEXT
    predictor = asker(server.entry())
    assert heard(predictor) == heard(predictor) == [TEXT]
    assert len(server.calls) == 3


@pytest.mark.parametrize(("logprob", "answer", "in_pieces"), [(-0.1, "first", False), (-2.0, "second", True)])
def test_a_cascade_shows_only_the_reply_that_it_keeps(server, logprob, answer, in_pieces):
    server.answer, server.logprob = lambda call: call.body["model"], lambda call: logprob
    second = Binding(model="server/second", adapter="compact")
    predictor = asker(server.entry("server/first"), server.entry(second.model), fallback=second, threshold=0.5)
    with listening() as events:
        pieces = heard(predictor)
    assert ("".join(pieces), len(pieces) > 1) == (answer, in_pieces)
    assert events[-1].confidence == pytest.approx(math.exp(logprob))


def test_only_the_named_predictor_and_its_first_candidate_are_heard(server):
    server.answer, pieces = script("other", "first", "second"), []
    predictor = asker(server.entry(), config={"n": 2})
    with streamed(predictor, "answer", pieces.append):
        asker(server.entry())(question="Why?")
        asyncio.run(predictor.acall(question="Why?"))
    assert pieces == ["fir", "st"]


def test_two_fields_can_be_heard_at_once_and_an_unknown_one_is_refused(server):
    server.answer, notes = script(AS_JSON), []
    predictor = asker(server.entry(), signature="question -> note, answer")
    with streamed(predictor, "note", notes.append):
        assert "".join(heard(predictor)) == TEXT
    assert "".join(notes) == "not this"
    with pytest.raises(InputError, match='Did you mean "answer"'):
        streamed(predictor, "anwser", notes.append)


def test_a_stored_reply_and_a_readers_come_in_one_piece(server):
    server.answer, predictor = script(TEXT), asker(server.entry())
    with open_tab(None) as tab, running(memo={}, tab=tab):
        assert len(heard(predictor)) > len(heard(predictor)) == 1
    assert len(heard(asker({"name": READER, "max_tokens": 4}))) == 1


@pytest.mark.parametrize("signature", ["question -> answer", "question -> answer, sure: bool"])
def test_a_chat_model_is_heard_token_by_token_and_can_be_stopped(signature):
    predictor = asker({"name": CHAT, "max_tokens": 12}, signature=signature)
    with streamed(predictor, "answer", lambda piece: 1 / 0), pytest.raises(ZeroDivisionError):
        predictor(question="Why is the sky blue?")
    assert len(heard(predictor, "Why is the sky blue?")) > 4


@pytest.fixture
def reciting(monkeypatch):
    """Makes the chat model say a text at no cost, and gives the number of rows in each pass."""

    def recite(text):
        engine, sizes, starts = Gateway([ModelEntry(name=CHAT)]).models[CHAT].engine, [], []
        tokens = [*engine._tokens(text), engine._decoder.end_tokens[0]]

        def read(self, memory, first, given, lengths, keep):
            sizes.append(len(given))
            logits = np.zeros((len(given), self.vocabulary_size), np.float32)
            for row, (each, length) in enumerate(zip(given, lengths, strict=True)):
                if len(each) > 1:
                    starts.append(length + len(each))
                logits[row, tokens[min(length + len(each) - max(starts), len(tokens) - 1)]] = 9
            return logits

        monkeypatch.setattr(Transformer, "read", read)
        # The states that this leaves are no good to other tests.
        monkeypatch.setattr(engine._decoder, "_rows", type(engine._decoder._rows)(engine._decoder._rows._model))
        return sizes

    return recite


def test_a_chat_model_shows_no_half_character_and_no_stop_string(reciting):
    reciting("Sure 😀 鱻, THE one. THE END of it")
    pieces = heard(asker(CHAT, config={"stop": ["THE END"]}))
    assert ("".join(pieces), len(pieces) > 4) == ("Sure 😀 鱻, THE one.", True)


def test_streamed_replies_share_their_steps_and_do_not_wait_for_a_slow_listener(reciting):
    sizes, predictor = reciting("word " * 30), asker(CHAT)
    stuck, others_done = threading.Event(), threading.Event()

    def slow():
        with streamed(predictor, "answer", lambda piece: stuck.set() or others_done.wait(5)):
            return predictor(question="Why?").answer

    with ThreadPoolExecutor(4) as pool:
        last = pool.submit(slow)
        stuck.wait(5)
        others = list(pool.map(heard, [predictor] * 3, timeout=4))
        others_done.set()
    assert {"".join(each) for each in others} == {last.result()}
    assert max(sizes) >= 3
