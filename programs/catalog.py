"""The built-in programs by name."""

from dataclasses import dataclass

import dspy

from honed.data.exchanges import Exchanges
from honed.data.shapes import Messages, Queries, Questions, Shape
from honed.data.solved import Solved
from honed.data.tasks import Requests, Tasks
from honed.programs.agent import Agent
from honed.programs.assistant import Assistant
from honed.programs.rag import Rag
from honed.programs.router import Router
from honed.programs.search import Search
from honed.programs.sql import Sql
from honed.programs.tool_call import ToolCall


@dataclass(frozen=True)
class Kind:
    module: type[dspy.Module]
    shape: type[Shape]
    """What its labelled rows look like."""
    metrics: tuple[str, ...]
    """The built-in metrics that suit it, the default first."""


PROGRAMS = {
    "search": Kind(Search, Queries, ("ndcg", "recall", "precision", "mrr", "map")),
    "rag": Kind(
        Rag, Questions, ("f1", "key_facts", "rubric", "exact_match", "citation_precision", "faithfulness", "relevance")
    ),
    "router": Kind(Router, Messages, ("accuracy",)),
    "tool_call": Kind(ToolCall, Requests, ("exact_calls", "tool_choice", "argument_values")),
    "agent": Kind(Agent, Tasks, ("task_success", "exact_calls", "tool_choice", "argument_values")),
    "sql": Kind(Sql, Solved, ("execution",)),
    "assistant": Kind(Assistant, Exchanges, ("handled", "route_accuracy", "key_facts", "rubric")),
}
