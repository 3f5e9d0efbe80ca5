"""The metric that a labelling stands for, in a compile and whenever its version is scored again."""

from dataclasses import dataclass, field
from typing import Self

import dspy

from honed.bundles.bundle import Bundle
from honed.bundles.code import Code
from honed.bundles.manifest import Labelling
from honed.core.errors import InputError
from honed.core.files import digest
from honed.core.protocols import Metric
from honed.evaluation.assisting import handled_by
from honed.evaluation.coverage import key_facts, prepare_scorer
from honed.evaluation.rubric import Rubric
from honed.experiments.labels import check_metric, find_metric
from honed.models.gateway import Gateway, pinned_entry
from honed.programs.base import gateway_of


def reply_metric(labelling: Labelling, gateway: Gateway) -> Metric | None:
    """What reads a reply for its meaning, if anything does."""
    if labelling.metric == "rubric":
        if labelling.judge is None:
            raise InputError("The metric rubric needs a judge. Add judge: MODEL to the experiment, and compile it.")
        return Rubric(gateway, labelling.judge.rubric)
    if labelling.metric == "key_facts" or labelling.long_replies:
        prepare_scorer()
        return key_facts
    return None


def metric_for(labelling: Labelling, program: str, code: Code, gateway: Gateway) -> Metric:
    check_metric(name := labelling.metric, program)
    if not (is_approximate(labelling) and (reading := reply_metric(labelling, gateway))):
        return find_metric(name, program, code)
    return handled_by(reading) if name == "handled" or program == "assistant" else reading


def is_approximate(labelling: Labelling) -> bool:
    return labelling.metric in ("key_facts", "rubric") or (labelling.metric == "handled" and labelling.long_replies)


def standard(labelling: Labelling) -> str:
    """Scores can be compared, and grades apply, only under the same one."""
    judge = labelling.judge if labelling.metric == "rubric" else None
    return digest([labelling.metric, is_approximate(labelling), judge and [judge.rubric, labelling.judge_identity]])


def with_judge_pinned(labelling: Labelling, gateway: Gateway) -> Labelling:
    """With what answers as the judge now."""
    if not (labelling.judge and gateway.judge):
        return labelling
    judge = labelling.judge.model_copy(update={"model": pinned_entry(gateway.judge.entry)})
    return labelling.model_copy(update={"judge": judge, "judge_identity": gateway.judge.identity()})


@dataclass
class Scorer:
    """A saved version's metric."""

    metric: Metric
    labelling: Labelling
    gateway: Gateway
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, bundle: Bundle, program: dspy.Module, trust: bool, other: str | Metric | None = None) -> Self:
        """`other` is a metric to use in place of the one that it was compiled with."""
        name = f"{other.__module__}:{getattr(other, '__name__', 'metric')}" if callable(other) else other
        labelling = bundle.manifest.labelling.model_copy(update={"metric": name} if name else {})
        judge = labelling.judge.model if labelling.judge and labelling.metric == "rubric" else None
        bundle.require_trust_for(filter(None, [judge]), trust)
        # The judge is not shown the personal data that the program's own models are not.
        own = gateway_of(program)
        gateway = Gateway([], hide=own.hide if own else None, judge=judge)
        if callable(other):
            return cls(other, labelling, gateway)
        code = bundle.code(trust, labelling.metric)
        return cls(metric_for(labelling, bundle.manifest.program, code, gateway), labelling, gateway)

    def check_judge(self) -> None:
        """Before it grades anything. With a remote judge, this takes one short call."""
        was, self.labelling = self.labelling, with_judge_pinned(self.labelling, self.gateway)
        if was.judge and was.judge_identity != self.labelling.judge_identity:
            self.notes.append(
                f"Another model now answers as the judge {was.judge.model.name} than at the compile, so these scores "
                "cannot be compared with the stored ones."
            )
