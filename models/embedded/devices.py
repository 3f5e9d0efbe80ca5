"""Which device torch is to use, found without importing torch, and what happens when that device fails."""

import ctypes
import os
import re
from collections.abc import Callable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import TypeVar

from honed.core import progress
from honed.core.errors import InputError, describe
from honed.models.errors import ModelUnavailable

T = TypeVar("T")

_NVML = "nvml.dll" if os.name == "nt" else "libnvidia-ml.so.1"
_failed: set[str] = set()


def setting() -> str:
    given = os.environ.get("HONED_DEVICE", "").strip().lower() or "auto"
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", given):
        raise InputError(f'HONED_DEVICE is "{given}". Set it to auto, cpu, cuda, or one GPU such as cuda:1.')
    return given


def chosen() -> str:
    if (given := setting()) != "auto":
        return given
    return "cuda" if "cuda" not in _failed and _has_gpu() else "cpu"


def on_gpu_or_cpu(what: str, on_gpu: Callable[[str], T], on_cpu: Callable[[], T]) -> T:
    """A GPU that the user named has to work. One that was only found is given up at its first failure."""
    if (device := chosen()) == "cpu":
        return on_cpu()
    try:
        return on_gpu(device)
    except Exception as error:
        problem = f"{what} failed on {device} ({describe(error)[:300].rstrip('.')})."
    if setting() != "auto":
        raise ModelUnavailable(
            f"{problem} It needs a CUDA build of torch and a GPU with free memory: see nvidia-smi. "
            "Or set HONED_DEVICE to another GPU, or to cpu."
        )
    _failed.add(device)
    progress.log.warning("%s The CPU is used from now on. HONED_DEVICE=cpu does not try the GPU.", problem)
    return on_cpu()


@cache
def _has_gpu() -> bool:
    """Asks the driver's management library, which unlike CUDA itself may be used before a fork."""
    # Schedulers hide a machine's GPUs this way, and the management library takes no notice of it.
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1"):
        return False
    try:
        nvml, count = ctypes.CDLL(_NVML), ctypes.c_uint()
        if version("torch").endswith("+cpu") or nvml.nvmlInit_v2():
            return False
    except (OSError, PackageNotFoundError):
        return False
    nvml.nvmlDeviceGetCount_v2(ctypes.pointer(count))
    nvml.nvmlShutdown()
    return count.value > 0
