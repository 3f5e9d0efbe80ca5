"""The kernel classifier, where `acting` imports it from."""

from honed.programs.routing.kernel import Kernel, train

__all__ = ["Kernel", "train"]
