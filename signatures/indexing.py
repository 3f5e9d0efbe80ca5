"""What a model is asked when it writes an index's graph or its tree of summaries."""

import dspy


class ListFacts(dspy.Signature):
    """List the facts in the passage that relate two things, naming each as the passage does.

    Write each fact as subject | relation | object, and end it with a semicolon.
    """

    passage: str = dspy.InputField()
    facts: str = dspy.OutputField()


FACTS_SHOWN = (
    dspy.Example(
        passage="Mill Lane: The office opened in 1998 in Leeds. It houses the payroll team, which uses Ledgerline.",
        facts="Mill Lane | opened in | Leeds; Mill Lane | houses | payroll team; payroll team | uses | Ledgerline;",
    ),
    dspy.Example(
        passage="Tern: Tern is a VPN client made by Harbour Software. It replaced Causeway.",
        facts="Tern | is a | VPN client; Tern | made by | Harbour Software; Tern | replaced | Causeway;",
    ),
)
"""A small model keeps to the form only if it is shown it."""


class SummarisePassages(dspy.Signature):
    """Summarise the passages in two or three sentences."""

    passages: str = dspy.InputField()
    summary: str = dspy.OutputField()
