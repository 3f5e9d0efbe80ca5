"""Deciding a paused run from any process: the version that started it is loaded, and goes on."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import dspy

from honed.bundles.bundle import Bundle
from honed.bundles.databases import Whereabouts
from honed.bundles.rebinding import Rebinding
from honed.bundles.toolfile import Tools
from honed.core.errors import BundleError, HonedError
from honed.core.parts import walk
from honed.core.progress import log
from honed.experiments.references import open_bundle, served
from honed.programs.agent import Agent
from honed.tools import approvals
from honed.tools.approvals import ApprovalError, transcript_of
from honed.tools.database import shared_url
from honed.tools.endings import done, finish, outcome
from honed.tools.transcript import Transcript


def approve(approval_id: str, edit: Mapping[str, Any] | None = None, **loading: Any) -> dspy.Prediction:
    """Run a waiting write, at most once, with the arguments in `edit` changed. Returns the agent's outputs.

    The decision is made as the current `honed.caller`. `loading` takes the keywords of `honed.load`.
    """
    return agent_of(transcript_of(approval_id), **loading).approve(approval_id, edit)


def reject(approval_id: str, note: str = "", **loading: Any) -> dspy.Prediction:
    """Refuse a waiting write. The model reads the note, and the run goes on."""
    return _settle(approval_id, lambda run, at: approvals.reject(run, at, note), loading)


def resolve(approval_id: str, *, happened: bool, **loading: Any) -> dspy.Prediction:
    """Say whether a write whose outcome is unknown took effect. It is not run again."""
    return _settle(approval_id, lambda run, at: approvals.resolve(run, at, happened), loading)


def _settle(approval_id: str, decide: Callable[[Transcript, int], None], loading: Mapping[str, Any]) -> dspy.Prediction:
    """A decision that runs nothing has to work even when the agent is gone."""
    run = transcript_of(approval_id)
    try:
        agent = agent_of(run, **loading)
    except HonedError as error:
        with approvals.deciding(approval_id) as (run, at):
            decide(run, at)
            log.warning("The run cannot go on. %s", error)
            if not run.paused:
                finish(run, "answered", "\n".join(done(run.steps)))
            return outcome(run)
    return agent.resume(approval_id, lambda run, at, _: decide(run, at))


def agent_of(
    run: Transcript,
    *,
    models: Rebinding | None = None,
    tools: Tools | None = None,
    database: Whereabouts | None = None,
    trust: bool = False,
) -> Agent:
    origin = run.origin
    if "bundle" not in origin:
        raise ApprovalError("The run's agent was made in code, not loaded. Decide there, with agent.approve(id).")
    if tools is None and origin["tools"] is True:
        raise ApprovalError("The run was started with tools of the app's own. Use honed.approve(id, tools=...) there.")
    recalled = (models is None and origin["models"]) or (tools is None and origin["tools"])
    if recalled and shared_url() and not trust:
        raise BundleError(
            "The run names other models or tools than its version has, and others can write to this journal. "
            "If you trust it, pass trust=True (--trust on the command line)."
        )
    models, tools = origin["models"] if models is None else models, origin["tools"] if tools is None else tools
    program = served(_bundle_of(origin), models or None, trust, tools, database)
    return dict(walk(program))[origin["part"]]


def _bundle_of(origin: Mapping[str, Any]) -> Bundle:
    """Its folder is tried first, since that needs no MLflow."""
    try:
        bundle = Bundle(Path(origin["folder"]))
        if bundle.manifest.id == origin["bundle"] and not bundle.lacks_index:
            return bundle
    except BundleError:
        pass
    if origin["ref"] and (bundle := open_bundle(origin["ref"])).manifest.id == origin["bundle"]:
        return bundle
    raise BundleError(f"The version that started the run is no longer in {origin['folder']}. Put it back, or reject.")
