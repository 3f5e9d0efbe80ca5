"""To be written."""

from typing import Any

PUBLIC: tuple[str, ...] = ()


def mount(app: Any, service: Any) -> None:
    pass
