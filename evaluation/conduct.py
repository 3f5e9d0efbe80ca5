"""How a program used its tools: where it went wrong, and which tools it leans on."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import dspy

from honed.evaluation.calls import argument_verdicts, calls_made, tool_choice
from honed.evaluation.records import Record
from honed.signatures.actions import Observation, Step

Failure = Literal["planning", "tool", "efficiency"]

MOST_STRATA = 12


@dataclass(frozen=True)
class ToolUse:
    expected: int
    calls: int
    failed: int
    """Calls that were refused or went wrong."""


@dataclass(frozen=True)
class Conduct:
    tool_choice: float
    argument_values: float | None
    """Of the judged arguments of calls whose tool was right. Both scores are points from 0 to 100."""
    invalid_calls: int
    steps: float
    """Calls in a row, on average."""
    failures: dict[Failure, int]
    """Rows. One that was right, but with more calls than it needed, counts under efficiency."""
    usage: dict[str, ToolUse]
    transitions: dict[str, int]
    """How often one tool followed another, the commonest first."""
    by_kind: dict[str, float]
    """The score for each `category`, or for each tool that is expected first."""


def conduct(records: Sequence[Record]) -> Conduct | None:
    """None for a program that does not report calls."""
    answered = [(each, each.prediction) for each in records if _reports_calls(each)]
    if not answered:
        return None
    # An assistant's other rows are about no tool.
    records = [each for each in records if "expected" in each.row.labels]
    choices, verdicts = [0.0] * (len(records) - len(answered)), list[bool]()
    calls, failed, transitions, failures = Counter[str](), Counter[str](), Counter[str](), Counter[Failure]()
    invalid = 0
    for record, prediction in answered:
        example, steps = dspy.Example(record.row.labels), _steps(prediction)
        choices.append(tool_choice(example, prediction))
        verdicts += argument_verdicts(example, prediction)
        names = [step.action.name for step in steps] or [call.name for call in calls_made(example, prediction)]
        calls.update(names)
        failed.update(step.action.name for step in steps if not step.succeeded)
        invalid += sum(_status(step) == "invalid" for step in steps)
        transitions.update(f"{a} -> {b}" for a, b in itertools.pairwise(["(start)", *names, "(end)"]))
        if failure := _classed(record, prediction, len(names)):
            failures[failure] += 1
    expected = Counter(call["name"] for each in records for call in each.row.labels["expected"])
    strata = defaultdict(list)
    for each in records:
        strata[each.row.stratum].append(each.score)
    return Conduct(
        tool_choice=100 * fmean(choices),
        argument_values=100 * fmean(verdicts) if verdicts else None,
        invalid_calls=invalid,
        steps=calls.total() / len(answered),
        failures={"planning": failures["planning"], "tool": failures["tool"], "efficiency": failures["efficiency"]},
        usage={
            name: ToolUse(expected[name], calls[name], failed[name]) for name, _ in (calls + expected).most_common()
        },
        transitions=dict(transitions.most_common()),
        by_kind={name: 100 * fmean(strata[name]) for name in sorted(strata) if len(strata) <= MOST_STRATA},
    )


def tool_notes(records: Sequence[Record]) -> list[str]:
    """What a person should know before trusting the score: tools that failed, and writes that were only simulated."""
    failures, simulated = Counter[tuple[str, str]](), Counter[str]()
    for record in records:
        executed = {event.name for event in record.events if event.kind == "tool"}
        for event in record.events:
            if event.kind == "write" and event.name not in executed:
                simulated[event.name] += 1
            elif isinstance(event.outputs, Observation) and event.outputs.status == "failed":
                failures[event.name, event.outputs.text] += event.name not in record.row.labels.get("failing", ())
    notes = [f'The tool "{name}" failed {n} times: {text}' for (name, text), n in failures.most_common(3) if n]
    if simulated:
        notes.append(
            f"{simulated.total()} calls of {', '.join(simulated)} were simulated, as a tool is a write unless it is "
            'marked @honed.tool(effect="read"). Outside an agent, a live write runs with no approval.'
        )
    return notes


def _reports_calls(record: Record) -> bool:
    said = record.prediction
    reports = isinstance(said, dspy.Example) and ("calls" in said or ("steps" in said and "run_id" in said))
    return reports and isinstance(record.row.labels.get("expected"), list)


def _steps(prediction: dspy.Prediction) -> list[Step]:
    return list(prediction.get("steps") or ())


def _status(step: Step) -> str:
    return step.observation.status if step.observation else ""


def _classed(record: Record, prediction: dspy.Prediction, calls: int) -> Failure | None:
    labels = record.row.labels
    if record.score == 1:
        return "efficiency" if calls > max(len(labels["expected"]), 1) else None
    wanted = {call["name"] for call in labels["expected"]} - set(labels.get("failing", ()))
    if any(_status(step) == "failed" and step.action.name in wanted for step in _steps(prediction)):
        return "tool"
    return "efficiency" if str(prediction.get("reason")).startswith(("max_", "loop", "cycle")) else "planning"
