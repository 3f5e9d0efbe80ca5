"""Deleting what is kept about a user, with the traces of their turns in MLflow."""

from collections.abc import Mapping
from typing import Any

from honed.core.errors import HonedError
from honed.memory import user_data
from honed.memory.store import chosen_owner, owner

_PAGE = 100


def owner_tags(columns: Mapping[str, str]) -> dict[str, str]:
    """What marks a trace as somebody's, without naming them."""
    return {f"{name}_hash": value for name, value in columns.items()}


class UserData(user_data.UserData):
    """By default the current caller's, with their traces. Only the role `approver` may name another user."""

    def forget(self, fact_id: str | None = None) -> dict[str, int]:
        return super().forget(fact_id) | (_forget_traces(owner(self._whose)) if fact_id is None else {})


def forget_all(run_id: str | None, user: str | None, tenant: str | None) -> dict[str, int]:
    counts = user_data.forget_all(run_id, user, tenant)
    return counts if run_id else counts | _forget_traces(chosen_owner(user, tenant))


def _forget_traces(columns: Mapping[str, str]) -> dict[str, int]:
    from honed.experiments import tracking

    if not tracking.exists():
        return {}
    wanted, count = " and ".join(f"tags.{name} = '{value}'" for name, value in owner_tags(columns).items()), 0
    try:
        client = tracking.connect()
        with tracking.explained():
            for experiment in _experiments(client):
                while found := client.search_traces(
                    locations=[experiment], filter_string=wanted, max_results=_PAGE, include_spans=False
                ):
                    if not (gone := client.delete_traces(experiment, trace_ids=[each.info.trace_id for each in found])):
                        raise HonedError(f"MLflow at {tracking.shown_uri()} deleted none.")
                    count += gone
    except HonedError as error:
        raise HonedError(
            f"The rest was deleted, but not the traces. Do this again when it is mended: {error}"
        ) from None
    return {"traces": count} if count else {}


def _experiments(client: Any) -> list[str]:
    """One that was deleted still has its traces."""
    from mlflow.entities import ViewType

    pages = [client.search_experiments(ViewType.ALL)]
    while pages[-1].token:
        pages.append(client.search_experiments(ViewType.ALL, page_token=pages[-1].token))
    return [each.experiment_id for page in pages for each in page]
