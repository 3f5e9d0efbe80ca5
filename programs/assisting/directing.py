"""From the router's opinion of a message to the route that takes it."""

from collections import Counter
from dataclasses import dataclass

import dspy

from honed.core.knob import Threshold
from honed.data.shapes import OUT_OF_SCOPE
from honed.memory.slots import values_in
from honed.memory.state import Conversation
from honed.programs.assisting.follow_ups import Message
from honed.programs.assisting.settings import Route, Routes
from honed.programs.assisting.templates import ASKS
from honed.programs.router import Router

_PLAIN = 0.5
"""A label this likely outweighs all the others together."""
_CHANGE_OF_SUBJECT = 0.7


@dataclass(frozen=True)
class Direction:
    route: Route
    intent: str
    confidence: float
    continues: bool = False
    """The message answers a question that the route had asked."""


class Director(dspy.Module):
    def __init__(self, routes: Routes) -> None:
        self.routes = routes
        self.min_confidence = Threshold(0.6)

    def direct(self, router: Router, message: Message, past: Conversation) -> Direction:
        alone = self._of(router, message.whole)
        sure = alone.confidence if alone.intent != OUT_OF_SCOPE else 0.0
        if asker := self.asker(router, past):
            moves_on = alone.route != asker and sure >= _CHANGE_OF_SUBJECT and not values_in(message.text)
            moves_on |= alone.route.to == "escalate" and sure >= _PLAIN and len(message.text.split()) > 1
            if not moves_on:
                return Direction(
                    asker,
                    past.state.intent or asker.name,
                    max(sure, _PLAIN),
                    continues=not _is_whole_request(message.text),
                )
        if message.topic and sure < _CHANGE_OF_SUBJECT:
            joined = self._of(router, f"{message.topic} {message.text}")
            return joined if joined.intent != OUT_OF_SCOPE and joined.confidence > sure else alone
        return alone

    def asker(self, router: Router, past: Conversation) -> Route | None:
        """The program that asked the user something in the last turn."""
        if not past.question:
            return None
        asked = [each.content for each in past.turns if each.role == "user"][-1:]
        state = past.state
        route = (
            self.routes.of(state.intent or state.route) if state.route else asked and self._of(router, asked[0]).route
        )
        route = self.routes.of("agent") if state.route == "agent" else route
        acts = route and (route.to == "agent" or ":" in route.to or (route.template and past.question.startswith(ASKS)))
        return route if route and acts and state.route in ("", route.name) else None

    def _of(self, router: Router, text: str) -> Direction:
        """Labels that lead to the same route share their votes."""
        guess = router(text=text)
        found = Direction(self.routes.of(guess.intent), guess.intent, guess.confidence)
        if guess.confidence >= _PLAIN and guess.intent != OUT_OF_SCOPE:
            return found
        chances = router.chances(text) if text.strip() else {}
        likeliest = max(chances, key=chances.__getitem__, default=OUT_OF_SCOPE)
        # Any other label than the likeliest was a rule's or a model's decision.
        if likeliest == OUT_OF_SCOPE or guess.intent not in (likeliest, OUT_OF_SCOPE):
            return found
        votes = Counter[Route]()
        for label, chance in chances.items():
            votes[self.routes.of(label)] += chance  # type: ignore[assignment]
        route, share = votes.most_common(1)[0]
        if guess.intent == OUT_OF_SCOPE and not self.min_confidence.passes(share):
            return found
        intent = max((each for each in chances if self.routes.of(each) == route), key=chances.__getitem__)
        return Direction(route, intent, round(min(share, 1.0), 4))


def _is_whole_request(text: str) -> bool:
    return text.rstrip().endswith("?") and len(text.split()) > 3
