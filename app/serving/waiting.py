"""What a turn's outputs wait for."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from honed.core.validation import type_adapter
from honed.signatures.actions import Approval


def approvals_in(outputs: Mapping[str, Any]) -> list[Approval]:
    """None for a program that only has fields of the same names as an agent's."""
    try:
        return type_adapter(list[Approval]).validate_python(outputs.get("approvals", [])) if "run_id" in outputs else []
    except ValidationError:
        return []
