"""The ways in which an agent can go about a request, as an experiment names them."""

from typing import Literal

Rung = Literal["prompt", "round", "chain", "loop", "plan"]
"""The simplest first."""
RungSetting = Rung | Literal["auto"]
ReflexionSetting = bool | Literal["auto"]
