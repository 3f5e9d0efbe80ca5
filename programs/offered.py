"""What a program takes from a client and returns to it, which is not quite what its code declares."""

from typing import Any

import dspy

from honed.programs.assistant import Assistant
from honed.programs.interface import Interface, interface
from honed.signatures.actions import Turn
from honed.signatures.conversing import Background


def offered(program: dspy.Module) -> Interface:
    found, own = interface(program), own_signature(program)
    # A background is how an assistant passes its notes to its own `rag`.
    takes = {name: kind for name, kind in found.inputs.items() if kind != Background | None}
    if isinstance(program, Assistant):
        takes["conversation"] = str | list[Turn] | None
    gives = {name: field.annotation for name, field in own.output_fields.items()} if own else found.outputs
    return Interface(takes, found.optional, gives)


def own_signature(program: dspy.Module) -> Any:
    """None for a module that has only those of its predictors."""
    signature = getattr(program, "signature", None)
    return signature if isinstance(signature, dspy.SignatureMeta) else None
