"""Choosing a device, and the code that runs on one. Real work through torch's process is in test_encoders.py."""

import io
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from honed.core.errors import InputError
from honed.models.embedded import devices, image_encoder, offloading, torch_process
from honed.models.embedded.encoders import Encoder
from honed.models.embedded.store import converted, original
from honed.models.embedded.tuning import tune_classes

TEXTS = [f"order {at}" for at in range(offloading.FEWEST_UNASKED)]


@pytest.fixture
def machine(monkeypatch):
    """One with a GPU and a CUDA build of torch, on which every job for the GPU fails."""
    machine = SimpleNamespace(gpus=1, torch="2.13.0", jobs=[])

    def count(found):
        found.contents.value = machine.gpus

    def run(model, job, **arrays):
        machine.jobs.append(job["device"])
        if job["device"] != "cpu":
            raise torch_process.JobFailed("CUDA out of memory.")
        return {"learned": np.ones(1)}

    driver = SimpleNamespace(nvmlInit_v2=lambda: 0, nvmlDeviceGetCount_v2=count, nvmlShutdown=lambda: 0)
    monkeypatch.setattr(devices, "ctypes", SimpleNamespace(**{**vars(devices.ctypes), "CDLL": lambda name: driver}))
    monkeypatch.setattr(devices, "version", lambda package: machine.torch)
    monkeypatch.setattr(devices, "_has_gpu", devices._has_gpu.__wrapped__)
    monkeypatch.setattr(devices, "_failed", set())
    monkeypatch.setattr(offloading, "_demand", offloading._Demand())
    monkeypatch.setattr(torch_process, "run", run)
    for name in ("HONED_DEVICE", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    return machine


@pytest.mark.parametrize(
    ("facts", "environment", "device"),
    [
        ({}, {}, "cuda"),
        ({}, {"CUDA_VISIBLE_DEVICES": "0"}, "cuda"),
        ({}, {"CUDA_VISIBLE_DEVICES": ""}, "cpu"),
        ({}, {"HONED_DEVICE": "cpu"}, "cpu"),
        ({}, {"HONED_DEVICE": "CUDA:1 "}, "cuda:1"),
        ({"gpus": 0}, {}, "cpu"),
        ({"torch": "2.13.0+cpu"}, {}, "cpu"),
    ],
)
def test_a_gpu_is_chosen_where_torch_could_use_it(machine, monkeypatch, facts, environment, device):
    vars(machine).update(facts)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert devices.chosen() == device


@pytest.mark.parametrize("given", ["gpu", "cuda:", "cuda:-1", "cuda:0,1"])
def test_a_wrong_device_is_refused_before_any_work(monkeypatch, given):
    monkeypatch.setenv("HONED_DEVICE", given)
    with pytest.raises(InputError, match="auto, cpu, cuda"):
        Encoder()


def test_a_gpu_is_started_only_for_much_work_and_if_it_fails_the_cpu_goes_on(machine, monkeypatch, caplog):
    monkeypatch.setattr(offloading, "CHARACTERS_A_CORE", 1.5 * len("".join(TEXTS)) / offloading.settings.cores())
    expected = Encoder().encode(TEXTS, "document")
    Encoder().encode(TEXTS[1:], "document")
    assert machine.jobs == []
    assert all(np.array_equal(Encoder().encode(TEXTS, "document"), expected) for _ in range(2))
    assert machine.jobs == ["cuda"] and "CUDA out of memory" in caplog.text


def test_tuning_that_fails_on_a_gpu_is_done_on_the_cpu(machine):
    assert tune_classes(Encoder(), TEXTS[:8], np.arange(8) % 2)
    assert machine.jobs == ["cuda", "cpu"]


def loaded(device):
    from honed.models.embedded import originals

    return originals.load(str(original(converted(Encoder.default, "encoder"))), "encoder", device).requires_grad_(False)


def sequences(*lengths):
    ids = np.random.default_rng(0).integers(1000, 9000, sum(lengths))
    return {"ids": ids, "types": np.zeros_like(ids), "lengths": np.array(lengths)}


def test_a_batch_that_does_not_fit_is_halved_and_padding_changes_nothing():
    import torch

    from honed.models.embedded.originals import outputs

    model, given, tried = loaded("cpu"), sequences(3, 9, 5, 7, 4, 8, 6, 9), []
    expected, room = outputs(model, given), 9

    def limit(module, arguments):
        tried.append(len(ids := arguments[0]["input_ids"]))
        if ids.numel() > room:
            raise torch.OutOfMemoryError

    model.register_forward_pre_hook(limit)
    assert np.allclose(outputs(model, given), expected, atol=1e-5)
    assert tried == [6, 3, 1, 1, 1, 1, 1, 1, 2]
    room = 8
    with pytest.raises(torch.OutOfMemoryError):
        outputs(model, given)


def test_no_tensor_is_left_behind_on_the_cpu():
    """torch's `meta` device stands in for a GPU. It holds no values, so whatever is read back from it is 1."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    from honed.models.embedded import originals, training

    class OneDevice(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, given=(), named=None):
            tensors = [each for each in tree_leaves((given, named)) if torch.is_tensor(each)]
            assert len({each.device for each in tensors if each.dim()}) <= 1, operation
            if tensors and tensors[0].is_meta:
                if operation is torch.ops.aten._local_scalar_dense.default:
                    return 1
                if (named or {}).get("device") == torch.device("cpu"):
                    return torch.ones(tensors[0].shape)
            return operation(*given, **named or {})

    model, layers, vectors = loaded("meta"), ["encoder.layer.5.output.dense"], np.ones((2, 384), np.float32)
    with OneDevice():
        assert originals.outputs(model, sequences(4, 5)).shape == (2, 384)
        for weights in (
            training.fit_queries(model, training.Job(["a b", "c"], vectors, vectors, [[0], [1]], layers, 0)),
            training.fit_classes(model, training.ClassJob(["a b", "c"], np.arange(2), vectors, layers, 0, 1, 100)),
        ):
            assert [each.dtype for each in weights.values()] == [np.float16] * 2


def test_pictures_go_to_the_gpu_in_batches_that_fit_and_a_query_does_not(machine, monkeypatch):
    import torch

    def encode(device, items, batch_size, **_):
        machine.jobs.append((device, batch_size))
        if device == "cuda" and batch_size > 4:
            raise torch.OutOfMemoryError
        return np.ones((len(items), 2))

    monkeypatch.setattr(image_encoder, "_loaded", lambda *which: SimpleNamespace(encode=partial(encode, which[-1])))
    model, picture = image_encoder.ImageModel(name="clip", revision="1"), io.BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "PNG")
    assert model.encode_pictures([picture.getvalue()]).shape == model.encode_texts(["a van"]).shape
    assert machine.jobs == [("cuda", 8), ("cuda", 4), ("cpu", 8)]
