"""What a program is told about the room in its prompts."""

from contextlib import contextmanager
from typing import Literal

import dspy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from honed.core.run import listening
from honed.models.binding import Binding
from honed.models.embedded.chat import ChatEngine
from honed.models.embedded.decoder import Decoder
from honed.models.entry import ModelEntry
from honed.models.errors import PromptTooLong
from honed.models.gateway import Gateway
from honed.models.tokens import estimate
from honed.models.window import MARGIN, window_of
from honed.signatures.acting import ASK, KNOWLEDGE, NextAction

from support import CHAT, READER

TEXTS = {
    "English": "The depot closes at noon on Fridays, so returns that arrive later are handled the following week.",
    "code": 'def total(rows):\n    return sum(row["unit_price"] * row.qty for row in rows if row.sku != "N/A")\n',
    "numbers": "4111 1111 1111 1111, 2027-01-02T17:55:12, 3.14159, 1,299.00, 88, 7, 120433",
    "Chinese": "我的订单已经发货了吗。如果包裹在周五之前没有送到。请帮我申请退款。",
    "Japanese": "注文した商品はいつ届きますか。金曜日までに届かない場合は、返金をお願いします。",
    "Korean": "주문한 상품은 언제 도착하나요? 금요일까지 도착하지 않으면 환불을 신청해 주세요.",
}


class Judged(dspy.Signature):
    """Answer from the notes."""

    notes: str | None = dspy.InputField(default=None)
    question: str = dspy.InputField()
    answer: str = dspy.OutputField()
    mood: Literal["calm", "very angry indeed"] = dspy.OutputField()


class Fitted(BaseException):
    """The engine accepted the prompt. Reading it would only take time."""


@contextmanager
def bound(*entries, signature="notes, question -> answer", rules="", **binding):
    models = [ModelEntry.model_validate(each) for each in entries]
    predictor = dspy.Predict(signature)
    predictor.binding = Binding(**{"model": models[0].name, "adapter": "compact", **binding})
    with Gateway(models, rules).serving():
        yield predictor, window_of(predictor)


def room(*entries, inputs=None, **how):
    with bound(*entries, **how) as (_, window):
        return window.room(**(inputs or {"question": "Why?"}))


@pytest.mark.parametrize("model", [READER, CHAT])
@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_the_estimate_is_no_lower_than_a_real_tokenizers_count(model, text):
    with bound(model) as (_, window):
        assert 0 < window.count(text) <= estimate(text)


def test_the_estimate_wastes_less_than_half_of_an_english_prompt():
    with bound(CHAT) as (_, window):
        assert estimate(TEXTS["English"]) < 1.7 * window.count(TEXTS["English"])


@pytest.mark.parametrize(("model", "reply"), [(READER, 0), (CHAT, 4)])
def test_an_embedded_models_room_is_what_the_real_call_leaves(model, reply):
    with bound({"name": model, "context": 400, "max_tokens": 4}, rules="Be kind.") as (predictor, window):
        predictor.demos = [dspy.Example(notes="It is red.", question="Colour?", answer="red")]
        with listening() as heard:
            predictor(notes="It is big.", question="Size?")
        assert window.room(notes="It is big.", question="Size?") == 400 - heard[0].usage.input_tokens - reply - MARGIN


@pytest.mark.parametrize("model", [READER, CHAT])
@pytest.mark.parametrize("signature", ["notes, question -> answer", Judged])
def test_text_that_is_said_to_fit_is_never_refused(model, signature, monkeypatch):
    def fitted(*args):
        raise Fitted

    monkeypatch.setattr(Decoder, "reading", fitted)
    with bound(model, signature=signature, rules="Be kind.") as (predictor, window):
        engine = dspy.settings.honed_gateway.models[model].engine
        if isinstance(engine, ChatEngine):
            monkeypatch.setattr(engine, "context", 700)
        else:
            # It writes as much as it may, which the prompt for the next field then holds.
            monkeypatch.setattr(engine, "_write", lambda *asked: engine._read(*asked) and "word " * 128)
            monkeypatch.setattr(engine, "_likeliest", lambda *asked: 0)

        @settings(max_examples=15)
        @given(st.text(min_size=1) | st.sampled_from([*TEXTS.values(), "<|im_end|></s>", " \n"]))
        def check(piece):
            free = window.room(question="Why?")
            text = (piece * (2000 // len(piece)))[:2000]
            while (count := window.count(text)) > free:
                text = text[: len(text) * free // count]
            try:
                assert predictor(notes=text, question="Why?").answer
            except Fitted:
                assert model == CHAT

        check()
        with pytest.raises(PromptTooLong):
            predictor(notes="word " * (window.room(question="Why?") + 3 * MARGIN), question="Why?")


@pytest.mark.parametrize(
    ("name", "keys", "free"),
    [
        ("server/tiny", {}, 4096 - 1024),
        ("server/tiny", {"context": 30_000, "max_tokens": 50}, 30_000 - 50),
        ("ollama/tiny", {}, 8192 - 1024),
        ("ollama/tiny", {"options": {"num_ctx": 2048}}, 2048 - 1024),
        ("openai/gpt-4o-mini", {}, 128_000 - 4096),
        ("anthropic/claude-haiku-4-5", {}, 200_000 - 4096),
        ("openai/not-in-any-list", {}, 32_768 - 4096),
    ],
)
@pytest.mark.parametrize("adapter", ["compact", "json"])
def test_a_remote_models_size_is_known_with_no_call(server, name, keys, free, adapter):
    assert free - 600 < room(server.entry(name, **keys), adapter=adapter) < free


@pytest.mark.parametrize("name", ["server/tiny", "ollama/tiny", CHAT])
@pytest.mark.parametrize("adapter", ["compact", "json"])
def test_tools_take_room_and_no_server_is_asked_about_them(server, name, adapter, monkeypatch):
    asked = []
    monkeypatch.setattr(server, "_reply", asked.append)
    entry = CHAT if name == CHAT else server.entry(name)
    none, two = (
        room(entry, signature=NextAction, adapter=adapter, inputs={"request": "Hi", "tools": tools})
        for tools in ([], [ASK, KNOWLEDGE])
    )
    assert two < none - 80
    assert asked == []


def test_rules_and_inputs_take_room_until_it_is_negative(server):
    entry, words = server.entry(), "word " * 100
    assert room(entry) - room(entry, rules=words) >= 100
    assert room(entry, inputs={"question": words * 40}) < 0


def test_the_largest_demos_are_assumed_to_be_the_nearest(server):
    demos = [dspy.Example(question="Why?", answer="word " * size) for size in (1, 300, 2, 200, 3)]
    with bound(server.entry()) as (predictor, window):
        predictor.demos = [demos[1], demos[3]]
        largest = window.room(question="Why?")
        predictor.demos, predictor.nearest = demos, 2
        assert window.room(question="Why?") == largest


def test_a_cascade_has_the_room_of_its_smaller_model(server):
    large, small = server.entry("server/large", context=9000), server.entry("server/small", context=2000)
    for first, second in ((large, small), (small, large)):
        assert room(first, second, fallback=Binding(model=second["name"], adapter="compact")) == room(small)


def test_a_cascade_whose_first_model_has_no_key_has_the_room_of_the_second(server):
    first, second = server.entry("server/first", key_env="NOT_SET_ANYWHERE"), server.entry()
    assert room(first, second, fallback=Binding(model=second["name"], adapter="compact")) == room(second)


@pytest.mark.parametrize(("model", "size"), [("openai/gpt-4o-mini", 128_000), ("unheard/of", 4096), (None, 4096)])
def test_outside_a_gateway_the_window_follows_dspys_own_lm(model, size):
    with dspy.context(lm=model and dspy.LM(model)):
        window = window_of(dspy.Predict(NextAction))
        assert size - 3000 < window.room(request="Hi", tools=[ASK]) < size - 1024
        assert window.count("Hi there") == estimate("Hi there")
