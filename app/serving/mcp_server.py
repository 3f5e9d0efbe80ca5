"""To be written."""

from typing import Any

PUBLIC: tuple[str, ...] = ()


def serve_stdio(service: Any, caller: Any) -> None:
    pass


def mount(app: Any, service: Any) -> None:
    pass
