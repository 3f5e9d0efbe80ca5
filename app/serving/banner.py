"""What a server says when it starts, with what other machines would not share with it."""

from collections.abc import Callable

from honed.core import settings
from honed.core.progress import log
from honed.experiments import tracking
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
    # Without a server in front of MLflow's database, a version's files stay on the machine that compiled it.
    store, registry = (url := shared_url()) and url.get_backend_name() != "sqlite", tracking.is_server()
    if registry and not store:
        return (
            "MLflow is shared, and the store is not: no other machine sees this server's conversations, approvals or "
            f"turns. For replicas, set {SHARED} to the same PostgreSQL database on each."
        )
    if store and not registry:
        # It takes seconds to import, for which a supervisor's workers would wait.
        from honed.experiments.references import in_registry

        if in_registry(ref):
            return (
                "The store is shared, and MLflow is not: a version from another machine does not reach this server. "
                f"For replicas, set {_REGISTRY} to the same MLflow server on each."
            )
    return None
