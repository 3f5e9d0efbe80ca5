"""Embedded encoders, their tuning, and hosted encoders against a server on loopback."""

import copy
import json
import shutil
import subprocess
import threading
import zlib
from pathlib import Path

import numpy as np
import pytest

from honed.core.budget import Budget, Limits
from honed.core.errors import BudgetReached, BundleError, Cancelled, InputError
from honed.core.protocols import Weights
from honed.core.run import running
from honed.models.embedded import mining, network, tuning
from honed.models.embedded.encoders import Encoder
from honed.models.embedded.store import LAYOUTS, converted
from honed.models.embedded.tuning import tune_queries
from honed.models.encoding import encoder_entry, open_encoder
from honed.models.errors import ModelUnavailable

from support import Fault, python

JARGON = {
    "Falcon": "Payroll: salaries are paid on the last working day of the month.",
    "Maple": "The virtual private network gives remote access from home.",
    "Harbour": "Meeting rooms are booked in the shared calendar.",
    "Comet": "Printers release a job when a badge is held to the reader.",
    "Tundra": "Travel expenses are refunded against receipts.",
    "Violet": "Holiday requests go to your line manager.",
}
SEEN = ["{} is down", "help with {}", "who runs {}?", "{} shows an error", "question about {}", "where is {}?"]
SEEN += ["I need {}", "{} guide", "how does {} work?", "problem with {}", "access to {}", "new to {}"]
UNSEEN = ["can somebody explain {} to me", "{} stopped working today"]


def asked(patterns):
    return [each.format(word) for each in patterns for word in JARGON], [[at] for _ in patterns for at in range(6)]


def accuracy(encoder, vectors, queries, positives):
    return np.mean((encoder.encode(queries) @ vectors.T).argmax(axis=1) == np.ravel(positives))


@pytest.fixture(scope="module")
def vectors():
    return Encoder().encode(list(JARGON.values()), "document")


@pytest.fixture(scope="module")
def weights(vectors):
    return tune_queries(Encoder(), *asked(SEEN), vectors)


def test_tuning_teaches_a_companys_jargon_and_keeps_plain_words(vectors, weights):
    tuned = Encoder().tuned(weights)
    assert accuracy(Encoder(), vectors, *asked(UNSEEN)) < 0.4
    assert accuracy(tuned, vectors, *asked(UNSEEN)) > 0.7
    assert accuracy(tuned, vectors, ["when is payday?", "vpn", "book a room"], [0, 1, 2]) == 1
    assert sum(array.nbytes for array in weights.values()) < 2e6


def test_tuning_leaves_documents_and_the_original_alone_within_one_run(vectors, weights):
    encoder = Encoder()
    with running(memo={}):
        before, tuned = encoder.encode(["Falcon"]), encoder.tuned(weights)
        assert not np.allclose(tuned.encode(["Falcon"]), before, atol=0.01)
        assert np.array_equal(encoder.encode(["Falcon"]), before)
        assert np.array_equal(tuned.encode(list(JARGON.values()), "document"), vectors)
    assert encoder.tuned(Weights()) is encoder is tuned.tuned(Weights())


def test_the_same_seed_gives_the_same_weights(vectors, weights):
    assert tune_queries(Encoder(), *asked(SEEN), vectors).identity == weights.identity


def test_saved_weights_work_in_a_new_process_without_torch(weights):
    np.savez("weights.npz", **weights)
    script = """
import json, sys, numpy as np
from honed.core.protocols import Weights
from honed.models.embedded.tuning import Encoder
vector = Encoder().tuned(Weights(**np.load("weights.npz"))).encode(["Falcon"])
print(json.dumps([vector.tolist(), "torch" in sys.modules]))
"""
    assert python(script) == [Encoder().tuned(weights).encode(["Falcon"]).tolist(), False]


def test_another_encoders_weights_are_refused():
    with pytest.raises(BundleError, match="another encoder"):
        Encoder().tuned(Weights(**{"other:down": np.ones((4, 2)), "other:up": np.ones((2, 4))}))


def test_a_handful_of_labels_changes_nothing(vectors):
    assert not tune_queries(Encoder(), *asked(SEEN[:1]), vectors)
    assert not tune_queries(Encoder(), ["a"] * 20, [[]] * 20, vectors)


def test_cancelling_ends_the_training_process(vectors, monkeypatch):
    cancelled, children, work = threading.Event(), [], tuning._Process.work

    def cancel_on_start(process, folder):
        children.append(process.child)
        cancelled.set()
        return work(process, folder)

    monkeypatch.setattr(tuning._Process, "work", cancel_on_start)
    with running(cancelled=cancelled), pytest.raises(Cancelled):
        tune_queries(Encoder(), *asked(SEEN), vectors)
    assert children[0].poll() is not None


def test_a_training_process_that_fails_says_why(vectors, monkeypatch):
    start = subprocess.Popen
    monkeypatch.setattr(tuning, "_trainer", tuning._Trainer())
    monkeypatch.setattr(tuning, "original", lambda model: model.folder)
    monkeypatch.setattr(subprocess, "Popen", lambda given, **how: start([given[0], "-c", "raise MemoryError"], **how))
    with pytest.raises(ModelUnavailable, match="could not be tuned: MemoryError"):
        tune_queries(Encoder(), *asked(SEEN), vectors)


def test_a_large_index_is_mined_for_its_hardest_negatives():
    np.save("vectors.npy", np.random.default_rng(0).normal(size=(30_000, 16)).astype(np.float32))
    vectors = np.load("vectors.npy", mmap_mode="r")
    queries, positives = np.array(vectors[:10]), [[at, 29_999 - at] for at in range(10)]
    chunks, places = mining.mine(queries, positives, vectors, lambda: None)
    assert len(chunks) < 3000
    assert np.allclose(np.sort(queries @ chunks.T)[:, -200:], np.sort(queries @ vectors.T)[:, -200:], atol=1e-4)
    assert all(np.array_equal(chunks[at], vectors[rows]) for at, rows in zip(places, positives, strict=True))


def test_no_texts_give_no_vectors():
    assert Encoder().encode([]).shape == (0, 384)


def test_the_kernels_for_older_processors_give_the_same_vectors(monkeypatch):
    encoder = Encoder()
    expected = encoder.encode(list(JARGON.values()))
    monkeypatch.setattr(network, "_overflows", lambda product: True)
    encoder._network = network.Network(converted(encoder.name, "encoder").folder)
    assert (encoder.encode(list(JARGON.values())) * expected).sum(axis=1).min() > 0.999


def test_an_e5_model_gets_its_prefixes_on_every_window(project, monkeypatch):
    """The default model under E5's name, whose own files name no prefix either."""
    plain, long = Encoder(), "owls " * 504
    source = converted(plain.name, "encoder").folder
    shutil.copytree(source, project / "models" / LAYOUTS["encoder"] / "encoder/intfloat--e5-small-v2/0")
    monkeypatch.setenv("HONED_CACHE", str(project))
    e5 = Encoder("intfloat/e5-small-v2")
    assert np.array_equal(e5.encode(["owls"]), plain.encode(["query: owls"]))
    assert np.allclose(e5.encode([long], "document"), plain.encode(["passage: " + "owls " * 252]), atol=1e-5)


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
