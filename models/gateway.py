"""The gateway: the one way from a program to its language models."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import dspy
from dspy.utils.callback import BaseCallback

from honed.core.errors import InputError, Refused
from honed.models.binding import Binding
from honed.models.dispatch import OWN_LM, Dispatcher, adapter_for
from honed.models.embedded.store import converted
from honed.models.entry import ModelEntry
from honed.models.finder import Finder, Hide
from honed.models.metered import AsyncMetered, Metered
from honed.models.sight import InlineLM
from honed.models.strategies.settings import strategy_of

Shows = Callable[[tuple[str, ...], tuple[str, ...]], bool]
"""Whether anyone may be shown a demo that quotes these documents and sentences."""


class Gateway:
    def __init__(
        self,
        entries: Sequence[ModelEntry],
        rules: str = "",
        teacher: ModelEntry | None = None,
        hide: Hide | None = None,
        judge: ModelEntry | None = None,
    ) -> None:
        """In a compile, the `teacher` proposes instructions and works examples, and the `judge` grades replies.

        No predictor is ever bound to either.
        """
        if judge and _model_in(judge) in map(_model_in, entries):
            raise InputError(
                f"The judge {judge.name} would grade its own replies. Choose one that is not under models."
            )
        # With a second model there may be a cascade, which goes by the first one's confidence.
        self.models = {entry.name: Metered(entry, rules, gauged=len(entries) > 1) for entry in entries}
        if len(self.models) < len(entries):
            raise InputError("Two models have the same name. List each one once.")
        self.rules = rules
        self.shows: Shows = lambda ids, quotes: True
        self._lms = {name: _lm(model) for name, model in self.models.items()}
        self.teacher = Metered(teacher, rules) if teacher else None
        self.teacher_lm = _lm(self.teacher) if self.teacher else None
        self.teaching_binding = _bindings(teacher)[0] if teacher else None
        # The program's rules are no part of how it is graded.
        self.judge = Metered(judge) if judge else None
        self._judge_lm = _lm(self.judge) if self.judge else None
        self.taught_placeholders = False
        """Its prompts come from rows with placeholders, which a model may copy into an answer."""
        self.finder: Finder | None = None
        self.hide = hide

    @property
    def hide(self) -> Hide | None:
        """Finds the personal data that is replaced by placeholders in whatever leaves the process."""
        return self.finder.hide if self.finder else None

    @hide.setter
    def hide(self, hide: Hide | None) -> None:
        self.finder = None if hide is None else Finder(hide)
        for model in self.everyone:
            model.finder = self.finder

    @property
    def everyone(self) -> list[Metered]:
        return [*self.models.values(), *filter(None, [self.teacher, self.judge])]

    @property
    def bindings(self) -> list[Binding]:
        """Every model and adapter that a predictor can have, the default first."""
        return [binding for model in self.models.values() for binding in _bindings(model.entry)]

    def concurrency(self, *, batched: bool) -> int:
        """How many rows are worth running at once. Batching an embedded model adds to the time of each."""
        return max(
            (model.concurrency for model in self.models.values() if batched or not model.entry.embedded), default=1
        )

    def pinned(self) -> list[ModelEntry]:
        """The entries, with each embedded model held to the revision now in use."""
        return [pinned_entry(model.entry) for model in self.models.values()]

    def ask_judge(self, signature: Any, inputs: dict[str, Any]) -> dict[str, Any]:
        if self.judge is None:
            raise InputError("There is no judge. Add judge: MODEL to the experiment.")
        with dspy.context(disable_history=True):
            adapter = adapter_for(signature, _bindings(self.judge.entry)[0], {})
            return adapter(self._judge_lm, {}, signature, [], inputs)[0]

    def binding_of(self, predictor: Any) -> Binding:
        return getattr(predictor, "binding", None) or strategy_of(predictor).imposed_on(
            self.bindings[0], getattr(predictor, "demos", ())
        )

    def lm(self, name: str) -> dspy.LM:
        return self._lms[name]

    def serving(self) -> AbstractContextManager[None]:
        """Send the predictors called inside this block through the gateway. No global setting changes."""
        # An optimizer that is already inside has set the LM, to ask for the teacher or for variety.
        inside = dspy.settings.get("honed_gateway") is self
        lm = dspy.settings.lm if inside else next(iter(self._lms.values()), None)
        # DSPy's histories would keep every caller's prompts in memory.
        return dspy.context(lm=lm, adapter=_DISPATCHER, honed_gateway=self, disable_history=True)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class BudgetGuard(BaseCallback):
    """Stops a call to an LM that a program made for itself."""

    def on_lm_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        if not isinstance(instance.engine, Metered):
            raise Refused(OWN_LM.format(instance.model))


def pinned_entry(entry: ModelEntry) -> ModelEntry:
    if not entry.embedded:
        return entry
    return entry.model_copy(update={"revision": converted(entry.model, "lm", entry.revision).revision})


def _model_in(entry: ModelEntry) -> str:
    """Whoever serves it."""
    return entry.name.rpartition("/")[2].casefold()


def _lm(model: Metered) -> dspy.LM:
    return InlineLM(model.entry.name, engine=model, async_engine=AsyncMetered(model), cache=False, num_retries=0)


def _bindings(entry: ModelEntry) -> list[Binding]:
    compact = Binding(model=entry.name, adapter="compact")
    return [compact] if entry.embedded else [Binding(model=entry.name, adapter="json"), compact]


_DISPATCHER = Dispatcher()
