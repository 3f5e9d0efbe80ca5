"""Where a team's run stands, and each member's view of it. All of it follows from the journal."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from honed.signatures.actions import Call, Observation, Reason, Step
from honed.signatures.hops import Hop
from honed.tools.toolbox import Toolbox
from honed.tools.transcript import Transcript


@dataclass
class Situation:
    run: Transcript
    toolbox: Toolbox
    fresh: list[Hop] = field(default_factory=list)
    """The hops of the move that is being made, which are not on record yet."""

    def hops(self, *kinds: str) -> list[Hop]:
        return [each for each in (*self.run.hops, *self.fresh) if each.kind in kinds]

    def hop(self, kind: Any, by: str, to: str, text: str = "") -> None:
        self.fresh.append(Hop(kind=kind, by=by, to=to, text=text, after=len(self.run.steps)))

    def overrun(self, most: int) -> Reason | None:
        """A cycle is the same hand-off or task again, with no call made since."""
        hops = self.hops("task", "handoff")
        # A note can be reworded for ever, whereas another task is other work.
        keys = {(each.by, each.to, each.after, each.kind == "task" and each.text.casefold()) for each in hops}
        return "cycle" if len(keys) < len(hops) else "max_hops" if len(hops) > most else None

    def seen_by(self, member: str, steps: Iterable[Step], task: str | None = None) -> Transcript:
        """The run as if it had only these steps. With a task, that is all that the member is told."""
        shown = [
            # What one provider attached to a call means nothing to another member's.
            step.model_copy(update={"turn": turn} | ({} if step.member == member else {"provider_state": {}}))
            for turn, (_, together) in enumerate(itertools.groupby(steps, key=lambda step: step.turn), start=1)
            for step in together
        ]
        told: dict[str, Any] = {} if task in (None, self.run.request) else {"request": task, "history": ()}
        proposed = dict(zip(map(str, (each.action for each in self.run.steps)), self.run.proposed, strict=True))
        calls = [proposed.get(str(step.action), step.action) for step in shown]
        return replace(self.run, steps=shown, proposed=calls, doubts=self._doubts(), keep=None, **told)

    def among_steps(self, others: Sequence[tuple[int, Step]], members: Sequence[str] | None = None) -> list[Step]:
        """The steps of these members, or of all, with `others` each put after that many of the run's steps."""
        own = [(at, step) for at, step in enumerate(self.run.steps) if members is None or step.member in members]
        apart = [(at, step.model_copy(update={"turn": -number})) for number, (at, step) in enumerate(others, start=1)]
        return [step for _, step in sorted([*apart, *own], key=lambda placed: placed[0])]

    def _doubts(self) -> list[str]:
        """An objection is for whoever gave the answer."""
        return self.run.doubts if not self.fresh and self.run.entries[-1].kind == "doubted" else []


def told(call: Call, result: str, *, wrote: bool = False) -> Step:
    """A hop as a model reads it: as a call and its result, which it knows to be data and no instruction."""
    return Step(
        turn=0, action=call, effect="write" if wrote else "read", observation=Observation(status="ok", text=result)
    )
