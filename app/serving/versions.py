"""A version that is loaded and ready for its first request."""

import gc
import threading
import weakref
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass

import dspy

from honed.app.serving.refusals import Refusal
from honed.app.serving.shape import Shape
from honed.bundles.bundle import Bundle
from honed.bundles.code import is_own
from honed.core.loans import Loan, borrowing
from honed.core.run import running
from honed.experiments.references import served
from honed.programs.assistant import Assistant
from honed.programs.base import gateway_of
from honed.tools.stock import mark_tools, simulated

_PROBE = "What can you help me with?"


@dataclass(frozen=True, eq=False)
class Version:
    bundle: Bundle
    program: dspy.Module
    shape: Shape
    loans: set[Loan]
    """Its code, and the MCP servers that the code names, are let go when the version is."""

    @property
    def ref(self) -> str:
        return self.bundle.ref or str(self.bundle.folder)

    @property
    def label(self) -> str:
        """What clients are told, who have no need of a folder's path."""
        return self.bundle.ref or f"{self.bundle.manifest.name}/{self.bundle.manifest.id}"

    @property
    def runs_own_code(self) -> bool:
        return is_own(self.bundle.manifest.program) or bool(self.bundle.manifest.setup.programs)

    @classmethod
    def load(cls, bundle: Bundle, trust: bool) -> "Version":
        with borrowing() as loans:
            program = served(bundle, None, trust)
        if isinstance(program, Assistant) and program.consent.elsewhere:
            program.consent.elsewhere = borrowing()(program.consent.elsewhere)
        # Otherwise a stock agent's tools would be real in a shadow's own threads.
        mark_tools(program)
        version = cls(bundle, program, Shape(program), loans)
        # A program's parts refer to each other, so only the collector frees its weights.
        weakref.finalize(version, _collect_soon).atexit = False
        version._warm()
        return version

    def _warm(self) -> None:
        """Models open at their first use, which is too late to find one broken or its key unset."""
        gateway = gateway_of(self.program)
        for model in gateway.models.values() if gateway else ():
            model.open()
        if self._costs_nothing:
            with suppress(Refusal), as_shadow():
                self.program(**self.shape.inputs_for(_PROBE))

    @property
    def _costs_nothing(self) -> bool:
        """Whether a turn stays inside the process. Tools and users' code may reach anywhere."""
        manifest = self.bundle.manifest
        entries = [*manifest.models, *([manifest.index.recipe.encoder] if manifest.index else [])]
        return not (self.runs_own_code or manifest.acting.file) and all(entry.embedded for entry in entries)


def _collect_soon() -> None:
    (timer := threading.Timer(1, gc.collect)).daemon = True
    timer.start()


def as_shadow() -> AbstractContextManager[object]:
    """No write runs, and nothing is journalled, kept or remembered."""
    stack = ExitStack()
    stack.enter_context(simulated())
    stack.enter_context(running(mode="shadow"))
    return stack
