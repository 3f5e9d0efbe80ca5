"""The ways in which an agent can go about a request, as an experiment names them."""

from collections.abc import Sequence
from typing import Literal

from honed.core.rungs import Labels

Rung = Literal["prompt", "round", "chain", "loop", "plan"]
"""The simplest first."""
RungSetting = Rung | Literal["auto"]
ReflexionSetting = bool | Literal["auto"]


def suits(first: str | None, chain: Sequence[str], rung: str, labels: Labels) -> bool:
    """Whether the rung can make the calls that each row expects. A second call may need the first one's result."""
    expected = (each["expected"] for each in labels if isinstance(each.get("expected"), list))
    named = ((call.get("name") if isinstance(call, dict) else call for call in calls) for calls in expected)
    courses = {tuple(str(name) for name in names if name != first) for names in named}
    if rung == "chain":
        return len(courses | ({tuple(each for each in chain if each != first)} if chain else set())) == 1
    most = {"prompt": 0, "round": 1}.get(rung)
    return most is None or all(len(each) <= most for each in courses)
