"""A user's say over the writes that wait for them."""

import dspy

from honed.core.run import current_run
from honed.programs.agent import Agent
from honed.programs.assisting.confirming import Approve, approved, asks_for_more, runs_of, verdict
from honed.programs.assisting.thread import Thread
from honed.tools.endings import outcome


class Consent:
    def __init__(self, agent: Agent | None) -> None:
        self._agent = agent
        self.elsewhere: Approve | None = None
        """Confirms a write that another version proposed, on that version."""

    def decided(self, text: str, thread: Thread) -> dspy.Prediction | None:
        """A yes runs a write only straight after it was shown. At any other time, it is shown again."""
        waiting, just_shown = thread.unconfirmed()
        if not (waiting and (said := verdict(text, waiting))) or (thread.past.question and not just_shown):
            return None
        if said == "no":
            outputs = thread.withdraw(self._agent.reject if self._agent else None)
            return None if asks_for_more(text) else outputs
        relayed = current_run().relayed
        if said == "yes" and just_shown and not relayed:
            return approved(self._approve, waiting)
        outputs = outcome(runs_of([waiting[-1].run_id])[0])
        return outputs if relayed else outputs.copy(answer=f"{outputs.answer}\nSay yes or no.")

    def _approve(self, approval_id: str) -> dspy.Prediction:
        bundle = runs_of([approval_id])[0].origin.get("bundle")
        if self._agent and (not self.elsewhere or bundle == self._agent.origin.get("bundle")):
            return self._agent.approve(approval_id)
        assert self.elsewhere
        return self.elsewhere(approval_id)
