"""Embedded encoders and their tuning, on the CPU and through torch. The tests share one torch process."""

import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from honed.core.errors import BundleError, Cancelled
from honed.core.protocols import Weights
from honed.core.run import running
from honed.models.embedded import devices, mining, network, torch_process
from honed.models.embedded.encoders import Encoder, Reranker
from honed.models.embedded.store import LAYOUTS, converted
from honed.models.embedded.tuning import tune_queries
from honed.models.errors import ModelUnavailable

from support import python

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


@pytest.fixture(params=["cpu:0", "cuda"])
def device(request, monkeypatch):
    """To Honed, torch's `cpu:0` is a GPU like any other."""
    if request.param == "cuda" and not devices._has_gpu():
        pytest.skip("There is no GPU.")
    monkeypatch.setattr(devices, "setting", lambda: request.param)


def on_cpu(work):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "setting", lambda: "cpu")
        return work()


PASSAGES = [*JARGON.values(), "", "[SEP] Wrocław 東京", "The meeting was held. " * 70 + "Owls hunt mice. " * 70]


def test_a_gpu_gives_documents_the_vectors_that_the_cpu_does_with_prefixes_and_windows(device):
    encoder = Encoder()
    encoder.prefixes = {"query": "", "document": "a passage about taxes: "}
    found, expected = encoder.encode(PASSAGES, "document"), on_cpu(lambda: encoder.encode(PASSAGES, "document"))
    assert (found * expected).sum(axis=1).min() > 0.98 and not np.array_equal(found, expected)
    assert np.allclose(np.linalg.norm(found, axis=1), 1)


def test_a_gpu_reranks_as_the_cpu_does(device):
    def scores():
        return Reranker().scores("What do owls hunt?", PASSAGES)

    assert 0 < np.abs(np.subtract(scores(), on_cpu(scores))).max() < 0.5


def test_queries_keep_the_vectors_that_they_will_be_served_with(device):
    texts = PASSAGES[:8]
    with running(memo={}):
        Encoder().encode(texts, "document")
        found = Encoder().encode(texts)
    assert np.array_equal(found, on_cpu(lambda: Encoder().encode(texts)))


def test_threads_share_a_gpu_and_one_that_is_cancelled_disturbs_nobody(device):
    calls = [PASSAGES[at:8] + PASSAGES[:at] for at in range(4)]
    first, keeper = Encoder().encode(calls[0], "document"), torch_process._keeper(os.getpid())
    process, cancelled = keeper.process, threading.Event()
    cancelled.set()
    with running(cancelled=cancelled), pytest.raises(Cancelled):
        Encoder().encode(calls[1], "document")
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda texts: Encoder().encode(texts, "document"), calls))
    assert all(np.allclose(each, np.roll(first, -at, axis=0), atol=1e-5) for at, each in enumerate(found))
    assert keeper.process is process


@pytest.mark.skipif(not devices._has_gpu(), reason="There is no GPU.")
def test_weights_tuned_on_a_gpu_work_on_the_cpu(vectors, monkeypatch):
    monkeypatch.setenv("HONED_DEVICE", "cuda")
    tuned = Encoder().tuned(tune_queries(Encoder(), *asked(SEEN), vectors))
    assert accuracy(tuned, vectors, *asked(UNSEEN)) > 0.7


def test_a_gpu_that_is_named_and_missing_is_an_error(monkeypatch):
    monkeypatch.setenv("HONED_DEVICE", "cuda:99")
    with pytest.raises(ModelUnavailable, match=r"failed on cuda:99 \(\w+Error: .*HONED_DEVICE"):
        Encoder().encode(PASSAGES, "document")


def test_cancelling_ends_the_training_process(vectors, monkeypatch):
    cancelled, children, work = threading.Event(), [], torch_process._Process.work

    def cancel_on_start(process, folder):
        children.append(process.child)
        cancelled.set()
        return work(process, folder)

    monkeypatch.setattr(torch_process._Process, "work", cancel_on_start)
    with running(cancelled=cancelled), pytest.raises(Cancelled):
        tune_queries(Encoder(), *asked(SEEN), vectors)
    assert children[0].poll() is not None


def test_a_training_process_that_fails_says_why(vectors, monkeypatch):
    start = subprocess.Popen
    monkeypatch.setenv("HONED_DEVICE", "cpu")
    monkeypatch.setattr(torch_process, "_keeper", lambda process: torch_process._Keeper())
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
