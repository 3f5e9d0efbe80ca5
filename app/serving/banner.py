"""What a server says when it starts, with what other machines would not share with it."""

import os
from collections.abc import Callable

from honed.core import settings
from honed.core.progress import log
from honed.experiments.references import in_registry
from honed.tools.database import SHARED, place_of, shared_url

_REGISTRY = "MLFLOW_TRACKING_URI"


def announcer(ref: str, address: str, keyed: bool, workers: int, show: Callable[..., None]) -> Callable[[str], None]:
    """It is to be given the version, once that is served."""
    store = shared_url()

    def announce(version: str) -> None:
        if note := half_shared(ref):
            log.warning("%s", note)
        show(
            f"Serving {version} at {address}{f' with {workers} workers' if workers > 1 else ''}",
            f"  page     {address}/",
            f"  typed    POST {address}/v1/run, described in /openapi.json",
            f"  OpenAI   {address}/v1",
            f"  MCP      {address}/mcp",
            f"  A2A      {address}/.well-known/agent-card.json",
            f"  store    {place_of(store) if store else settings.home()}",
            "Requests need a key." if keyed else "There are no keys, so anyone on this machine may call it.",
        )

    return announce


def half_shared(ref: str) -> str | None:
    """Either is right for a server on its own, so neither is refused."""
    store, registry = (_is_elsewhere(os.environ.get(name, "")) for name in (SHARED, _REGISTRY))
    if registry and not store:
        return (
            "MLflow is shared, and the store is not: no other machine sees this server's conversations, approvals or "
            f"turns. For replicas, set {SHARED} to the same PostgreSQL database on each."
        )
    if store and not registry and in_registry(ref):
        return (
            "The store is shared, and MLflow is not: a promotion on another machine does not reach this server. "
            f"For replicas, set {_REGISTRY} to the same MLflow server on each."
        )
    return None


def _is_elsewhere(url: str) -> bool:
    return bool(url.strip()) and not url.strip().startswith("sqlite")
