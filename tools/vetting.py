"""Checking a whole plan, every branch of it, before any of it runs."""

import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError

from honed.core.validation import explain
from honed.signatures.actions import Call
from honed.signatures.plans import Do, Each, Node, Plan, PlannedWrite, Reference, Together, When, is_reference, shown
from honed.signatures.schemas import kinds, plain
from honed.tools.calling import Permitted, explained
from honed.tools.errors import InvalidArguments
from honed.tools.executor import Executor, Refusal
from honed.tools.policy import AUTOMATIC
from honed.tools.references import ORDERINGS, Stuck, references, resolved, returns, schema_at
from honed.tools.rehearsal import real
from honed.tools.schemas import checked_arguments
from honed.tools.tool import Tool

DEEPEST, MOST_ITEMS, MOST_STEPS = 3, 50, 200
"""`MOST_STEPS` counts a loop over a given list once for each item."""
_CORNERS = 16

Cost = tuple[int, int]
"""Tool calls, and decisions of the model."""


@dataclass(frozen=True)
class _Scope:
    schemas: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """Of the results that are sure to exist here."""
    items: Mapping[str, Any] = field(default_factory=dict)
    """Of loops over given lists."""
    when: tuple[str, ...] = ()
    times: int = 1
    depth: int = 0


class Vetting:
    def __init__(self, plan: Plan, executor: Executor, room: Cost, first: str | None = None) -> None:
        """`room` is what the run's limits leave, and `first` a tool that has to be called before any other."""
        self._executor, self._seen = executor, 0
        self._ids: dict[str, Node] = {}
        self.problems: list[str] = []
        self.writes: list[PlannedWrite] = []
        self.private = False
        """A problem tells of something that is for this caller's eyes only."""
        (calls, decisions), _ = self._sequence(plan.steps, _Scope())
        if first and not (plan.steps and isinstance(plan.steps[0], Do) and plan.steps[0].tool == first):
            self.problems.append(f"Its first step has to call {first}.")
        if calls > room[0]:
            self.problems.append(f"It may take {calls} tool calls, and the run's limit leaves {room[0]}.")
        if decisions + 1 > room[1]:
            self.problems.append(f"It may take {decisions + 1} more decisions, and the run's limit leaves {room[1]}.")
        self.problems = list(dict.fromkeys(self.problems))

    def _sequence(self, nodes: Sequence[Node], scope: _Scope) -> tuple[Cost, _Scope]:
        costs = []
        for node in nodes:
            cost, scope = self._node(node, scope)
            costs.append(cost)
        return _total(costs), scope

    def _node(self, node: Node, scope: _Scope) -> tuple[Cost, _Scope]:
        self._seen += 1
        inner = replace(scope, depth=scope.depth + 1)
        try:
            if self._seen > MOST_STEPS:
                self.problems.append(f"It has more than {MOST_STEPS} steps.")
                return (0, 0), scope
            if isinstance(node, Do | Each) and self._ids.setdefault(node.id, node) is not node:
                raise Stuck("Another step has the same id.")
            if isinstance(node, Do):
                return self._call(node, scope)
            if scope.depth >= DEEPEST:
                raise Stuck(f"Steps are nested more than {DEEPEST} deep.")
            if isinstance(node, When):
                return self._branches(node, inner), scope
            if isinstance(node, Each):
                return self._loop(node, inner), scope
            sides = [[each] for each in node.parallel] if isinstance(node, Together) else [node.steps]
            found = [self._sequence(each, inner) for each in sides]
            schemas = {name: schema for _, after in found for name, schema in after.schemas.items()}
            return _total([cost for cost, _ in found]), replace(scope, schemas={**scope.schemas, **schemas})
        except (Stuck, Refusal, InvalidArguments, ValidationError) as error:
            self.private |= isinstance(error, Refusal) and error.observation.private
            text = explain(error) if isinstance(error, ValidationError) else str(error)
            self.problems.append(f'Step "{node.id}": {text}' if isinstance(node, Do | Each) else text)
            # One mistake should not make every later reference look wrong too.
            return (0, 0), replace(scope, schemas={**scope.schemas, node.id: {}}) if isinstance(node, Do) else scope

    def _branches(self, node: When, scope: _Scope) -> Cost:
        condition = node.condition
        left, right = (_kinds(each, scope) for each in (condition.left, condition.right))
        comparable = left & right & {"number", "string"} if condition.op in ORDERINGS else left & right
        if left and right and not comparable and condition.op != "contains" and "null" not in left | right:
            raise Stuck(f"The condition {condition} compares values of different kinds.")
        sides = {f"if {condition}": node.then, f"unless {condition}": node.otherwise}
        costs = [self._sequence(nodes, replace(scope, when=(*scope.when, why)))[0] for why, nodes in sides.items()]
        return max(calls for calls, _ in costs), max(decisions for _, decisions in costs)

    def _loop(self, node: Each, scope: _Scope) -> Cost:
        over = resolved(node.for_each, scope.items, partly=True)
        if node.max > MOST_ITEMS or (isinstance(over, list) and len(over) > node.max):
            raise Stuck(f'"max" has to be at least the length of the list, and at most {MOST_ITEMS}.')
        if (sorts := _kinds(over, scope)) and "array" not in sorts:
            raise Stuck('"for_each" has to be a list.')
        if isinstance(over, list) and over and not any(references(over)):
            scopes = (replace(scope, items={**scope.items, node.id: each}) for each in over)
            return _total([self._sequence(node.do, each)[0] for each in scopes])
        item = plain(_schema(Reference.model_validate(over), scope).get("items")) if is_reference(over) else {}
        inside = replace(scope, schemas={**scope.schemas, node.id: item}, times=scope.times * node.max)
        return _total([self._sequence(node.do, inside)[0]] * node.max)

    def _call(self, node: Do, scope: _Scope) -> tuple[Cost, _Scope]:
        if not node.tool:
            raise Stuck("No tool does what it asks.")
        tool = self._executor.tool(node.tool)
        _kinds([{"$from": each} for each in node.uses], scope)
        arguments = {name: resolved(each, scope.items, partly=True) for name, each in node.arguments.items()}
        if node.in_words or any(references([*arguments.values()])):
            arguments = {} if node.in_words else _typed(tool, arguments, scope)
            self._partly_known(node, tool, arguments, scope)
        elif (permitted := self._executor.permit(Call(name=node.tool, arguments=arguments))).tool.writes:
            before = self._executor.tried(permitted)
            if before and not before.succeeded:
                raise Stuck("The same call was tried earlier in this run, and is not made again.")
            if not before:
                self._note(node, tool, permitted.call.arguments, [self._executor.approver(permitted)], scope)
        return (1, int(node.in_words)), replace(scope, schemas={**scope.schemas, node.id: returns(tool)})

    def _partly_known(self, node: Do, tool: Tool, arguments: dict[str, Any], scope: _Scope) -> None:
        """A rule is asked now if all that it names is known. The executor asks it again in any case."""
        known = {
            name: value for name, value in arguments.items() if _is_as_given(tool.spec.properties.get(name), value)
        }
        if tool.policy.allow and _can_ask(tool.policy.allow, known):
            try:
                tool.policy.require(self._given(tool, known).consult(tool.policy.allow))
            except Exception as error:
                raise Refusal("denied", explained(error), private=True) from None
        if not tool.writes:
            return
        approvers, policy = None, tool.policy.approval
        if policy == AUTOMATIC:
            approvers = []
        elif not node.in_words and all(each.extremes for each in references([*arguments.values()])):
            bounds = {k: Reference.model_validate(v).extremes for k, v in arguments.items() if is_reference(v)}
            corners = itertools.islice(itertools.product(*bounds.values()), _CORNERS)
            if not callable(policy) or _can_ask(policy, known | bounds):
                with suppress(Refusal):
                    given = (self._given(tool, known | dict(zip(bounds, each, strict=True))) for each in corners)
                    approvers = [self._executor.approver(each) for each in given]
        self._note(node, tool, arguments, approvers, scope)

    def _given(self, tool: Tool, known: dict[str, Any]) -> Permitted:
        return Permitted(tool, Call(name=tool.name, arguments=known), real(known), self._executor.caller, ())

    def _note(self, node: Do, tool: Tool, arguments: dict[str, Any], who: list[str] | None, scope: _Scope) -> None:
        write = PlannedWrite(
            step=node.id,
            call=Call(name=tool.name, arguments=arguments),
            times=scope.times,
            when=[*scope.when, *[f"its arguments follow from {shown(node.task)}"] * node.in_words],
            approvers=who and sorted(set(who) - {AUTOMATIC}),
            undo=tool.policy.undo[0] if tool.policy.undo else "",
        )
        self.writes.append(write)


def _total(costs: Sequence[Cost]) -> Cost:
    return sum(calls for calls, _ in costs), sum(decisions for _, decisions in costs)


def _schema(reference: Reference, scope: _Scope) -> dict[str, Any]:
    if reference.source not in {*scope.schemas, *scope.items}:
        raise Stuck(f'It uses "{reference.source}", which is no step that is sure to have run before it.')
    return schema_at(reference, scope.schemas.get(reference.source, {}))


def _kinds(value: Any, scope: _Scope) -> set[str]:
    """The JSON types that it may have, if they are known, with integers as numbers. Its references are checked."""
    schemas = [_schema(each, scope) for each in references(value)]
    names = {str: "string", int: "number", float: "number", bool: "boolean", list: "array", dict: "object"}
    return _numbers(kinds(schemas[0])) if is_reference(value) else {names.get(type(value), "null")}


def _numbers(sorts: set[str]) -> set[str]:
    return {"number" if each == "integer" else each for each in sorts}


def _typed(tool: Tool, arguments: dict[str, Any], scope: _Scope) -> dict[str, Any]:
    """The known arguments are held to the schema, and each reference to its argument's type."""
    open_ones = {name: value for name, value in arguments.items() if any(references(value))}
    for name, value in open_ones.items():
        given, wanted = _kinds(value, scope), _numbers(kinds(tool.spec.properties.get(name)))
        if given and wanted and not given & wanted:
            raise Stuck(f'"{name}" takes {" or ".join(sorted(wanted))}, and is given {" or ".join(sorted(given))}.')
    properties: dict[str, Any] = {
        name: {} if name in open_ones else each for name, each in tool.spec.properties.items()
    }
    lenient = tool.spec.model_copy(update={"parameters": tool.spec.parameters | {"properties": properties}})
    return checked_arguments(lenient, arguments)


def _is_as_given(schema: Any, value: Any) -> bool:
    """Whether a rule would get this very value, and not a date or a member of an enum that is made from it."""
    return isinstance(value, str | int | float) and plain(schema).keys().isdisjoint({"format", "enum", "anyOf"})


def _can_ask(rule: Callable[..., Any], known: Mapping[str, Any]) -> bool:
    return inspect.signature(rule).parameters.keys() <= {*known, "caller"}
