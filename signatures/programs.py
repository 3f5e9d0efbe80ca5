"""What each built-in program takes and returns."""

import dspy

from honed.signatures.actions import Approval, Call, Reason, Status, Step, ToolSpec, Turn
from honed.signatures.values import Citation, Hit


class FindDocuments(dspy.Signature):
    """Find the documents that best match the query."""

    query: str = dspy.InputField()
    hits: list[Hit] = dspy.OutputField()


class AnswerWithCitations(dspy.Signature):
    """Answer from the corpus, or abstain."""

    question: str = dspy.InputField()
    answer: str = dspy.OutputField(desc="empty when the program abstains")
    citations: list[Citation] = dspy.OutputField()
    abstained: bool = dspy.OutputField()


class RouteMessage(dspy.Signature):
    """Say what the message is about."""

    text: str = dspy.InputField()
    intent: str = dspy.OutputField(desc="a label from the training data, or oos when out of scope")
    confidence: float = dspy.OutputField(ge=0, le=1)


class ProposeCalls(dspy.Signature):
    """Say which calls the request needs. None is run."""

    request: str = dspy.InputField()
    tools: list[ToolSpec] = dspy.InputField()
    calls: list[Call] = dspy.OutputField()


class HandleRequest(dspy.Signature):
    """Use tools to do what is asked."""

    request: str = dspy.InputField()
    answer: str = dspy.OutputField()
    status: Status = dspy.OutputField()
    reason: Reason = dspy.OutputField(desc="why the run ended or paused")
    steps: list[Step] = dspy.OutputField()
    run_id: str = dspy.OutputField()
    approvals: list[Approval] = dspy.OutputField()


class Assist(dspy.Signature):
    """Reply to a message in a conversation. The outputs of the program that took it follow these."""

    text: str = dspy.InputField()
    conversation: str | list[Turn] | None = dspy.InputField(desc="the id of a stored one, or its turns so far")
    answer: str = dspy.OutputField()
    route: str = dspy.OutputField()
    intent: str = dspy.OutputField(desc="the router's label")
    confidence: float = dspy.OutputField(ge=0, le=1)
    guards: list[str] = dspy.OutputField(desc="those that fired")
