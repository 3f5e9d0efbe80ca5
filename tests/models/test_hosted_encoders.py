"""Naming an encoder, and hosted encoders against a server on loopback."""

import copy
import json
import zlib
from pathlib import Path

import numpy as np
import pytest

from honed.core.budget import Budget, Limits
from honed.core.errors import BudgetReached, InputError
from honed.core.protocols import Weights
from honed.core.run import running
from honed.models.embedded.encoders import Encoder
from honed.models.embedded.tuning import tune_queries
from honed.models.encoding import encoder_entry, open_encoder
from honed.models.errors import ModelUnavailable

from support import Fault


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (None, f"local/{Encoder.default}"),
        ("intfloat/e5-small-v2", "local/intfloat/e5-small-v2"),
        ("openai/text-embedding-3-small", "openai/text-embedding-3-small"),
        ("local/openai/clip", "local/openai/clip"),
        ("ollama/nomic-embed-text", "ollama/nomic-embed-text"),
        ({"name": "server/m", "url": "http://127.0.0.1:1/v1", "price": {"input": 1}}, "server/m"),
    ],
)
def test_known_providers_are_hosted_and_other_names_embedded(given, name):
    entry = encoder_entry(given, Path())
    assert entry.name == name
    assert encoder_entry(entry, Path()) == entry


def test_a_folder_is_found_from_the_experiment(project):
    assert encoder_entry("./mine", project).name == f"local/{project.resolve() / 'mine'}"


@pytest.mark.parametrize(
    ("given", "message"),
    [("server/m", "needs a url"), ({"name": "m", "url": "http://127.0.0.1:1"}, "server/m"), ("ollama/", "Name a")],
)
def test_a_wrong_entry_says_how_to_mend_it(given, message):
    with pytest.raises(InputError, match=message):
        encoder_entry(given, Path())


def meaning(text, model=0):
    """A vector that depends on which words a text has."""
    words = [np.random.default_rng([model, zlib.crc32(word.encode())]).normal(size=64) for word in text.split()]
    return sum(words) / np.linalg.norm(sum(words))


def embeddings(call, embed=meaning):
    rows = [(3 * embed(text)).tolist() for text in call.body["input"]]
    if call.path == "/api/embed":
        return Fault(200, {"embeddings": rows, "prompt_eval_count": 10 * len(rows)})
    data = [{"index": at, "embedding": row} for at, row in enumerate(rows)]
    return Fault(200, {"data": data[::-1], "usage": {"prompt_tokens": 10 * len(rows)}})


@pytest.fixture
def hosted(server, project, monkeypatch):
    monkeypatch.setenv("HONED_CACHE", str(project / "cache"))
    monkeypatch.setattr("honed.models.pacing.FIRST_WAIT", 0.01)
    server.answer = embeddings

    def opened(name="server/m", revision=None, **settings):
        return open_encoder(encoder_entry(server.entry(name, **settings), project), revision)

    return opened


@pytest.mark.parametrize(
    ("name", "path"), [("server/m", "/v1/embeddings"), ("openai/m", "/v1/embeddings"), ("ollama/m", "/api/embed")]
)
def test_a_server_gives_unit_vectors_in_order_from_few_requests(hosted, server, monkeypatch, name, path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-only")
    encoder, texts = hosted(name, options={"dimensions": 64}), [f"text {at}" for at in range(300)]
    assert copy.deepcopy(encoder) is encoder and encoder.token_starts("a b") and not server.calls
    with running(memo={}):
        assert np.allclose(encoder.encode(texts), list(map(meaning, texts)), atol=1e-6)
        encoder.encode(texts)
    assert len(server.calls) == 11
    assert {(c.path, c.body["dimensions"], c.headers.get("authorization")) for c in server.calls} == {(path, 64, None)}
    assert encoder.encode([]).shape == (0, 64)


def test_ollama_is_told_not_to_cut_and_nomic_gets_its_prefixes(hosted, server):
    hosted("ollama/nomic-embed-text").encode(["owls", ""], "document")
    assert server.calls[-1].body["truncate"] is False
    assert server.calls[-1].body["input"] == ["search_document: owls", "search_document: ."]


@pytest.mark.parametrize("context", [32, 5000])
def test_a_long_text_is_averaged_even_if_the_context_is_smaller_than_stated(hosted, server, context):
    refusal = Fault(500, {"error": {"message": "input is too large to process. increase the physical batch size"}})
    server.answer = lambda call: refusal if max(map(len, call.body["input"])) > 200 else embeddings(call)
    long, short = hosted(context=context).encode(["tax " * 300 + "owls " * 300, "owls"])
    assert min(long @ meaning("tax"), long @ short) > 0.5
    assert np.allclose(short, meaning("owls"), atol=1e-6)


def test_embedding_costs_money_but_no_lm_calls(hosted, server):
    encoder, budget = hosted(price={"input": 100}), Budget(Limits(calls=1, usd=0.2))
    with running(budget=budget):
        encoder.encode([f"text {at}" for at in range(99)])
        assert (budget.calls, budget.usd) == (0, pytest.approx(0.1))
        with pytest.raises(BudgetReached, match="usd"):
            encoder.encode([f"more {at}" for at in range(999)])
    assert budget.usd <= 0.2


def test_a_usd_limit_needs_a_price(hosted, server):
    with running(budget=Budget(Limits(usd=1))), pytest.raises(InputError, match="needs the price"):
        hosted("openai/unlisted").encode(["a"])
    assert not server.calls
    assert hosted("openai/text-embedding-3-small").api.price.input > 0


def test_a_busy_server_is_tried_again(hosted, server):
    server.answer = lambda call: Fault(429, {}, {"Retry-After": "0"}) if len(server.calls) < 3 else embeddings(call)
    assert hosted().encode(["a"]).shape == (1, 64)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Fault(401, {"error": "wrong key s3cret"}), "refused access"),
        (Fault(404, {"error": "no such model for s3cret"}), "Check the name"),
        (Fault(200, {"data": []}), "one vector for each text"),
        (Fault(200, {"data": [{"index": 0, "embedding": [0, 0]}]}), "one vector for each text"),
        (Fault(200, {"data": [{"index": 0, "embedding": [[1, 2], [3, 4]]}]}), "one vector for each text"),
    ],
)
def test_a_failure_is_explained_without_the_key(hosted, server, monkeypatch, reply, message):
    monkeypatch.setenv("MY_KEY", "s3cret")
    server.answer = lambda call: reply
    with pytest.raises(ModelUnavailable, match=message) as failure:
        hosted(key_env="MY_KEY").encode(["a"])
    assert "s3cret" not in str(failure.value)
    assert json.dumps(server.calls[0].headers).count("Bearer s3cret") == 1


def test_another_model_under_the_same_name_is_noticed_and_noise_is_not(hosted, server):
    revision = hosted().revision
    server.answer = lambda call: embeddings(call, lambda text: meaning(text) + 0.1 * meaning("noise"))
    assert hosted().revision == revision
    hosted(revision=revision).encode(["a"])
    server.answer = lambda call: embeddings(call, lambda text: meaning(text, model=1))
    assert hosted().revision != revision
    with pytest.raises(ModelUnavailable, match="Another model now answers"):
        hosted(revision=revision).encode(["a"])


def test_a_hosted_encoder_cannot_be_tuned(hosted):
    encoder = hosted()
    assert not encoder.entry.embedded and encoder.tuned(Weights()) is encoder
    with pytest.raises(InputError, match="cannot be tuned"):
        tune_queries(encoder, ["a"], [[0]], np.ones((1, 64)))
