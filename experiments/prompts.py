"""Each predictor's rules, instructions and demos in MLflow's prompt registry.

`register_prompt`, `load_prompt` and `link_prompt_version_to_run` all reach for the global tracking store, whatever
the client was given, so the calls below them are used.
"""

import json
from collections.abc import Collection

import dspy
from mlflow import MlflowClient

from honed.core.parts import predictors
from honed.experiments import tracking
from honed.experiments.experiment import Experiment
from honed.models.compact import CompactAdapter
from honed.models.engine import text_of

_LONGEST = 100_000
"""The registry's limit, in characters."""


def log_prompts(
    client: MlflowClient,
    experiment_id: str,
    run_id: str,
    job: Experiment,
    program: dspy.Module,
    unused: Collection[str],
) -> None:
    """A prompt gets a new version only if it differs from its latest one."""
    linked = []
    for path, predictor in ((path, each) for path, each in predictors(program).items() if path not in unused):
        name, template = tracking.safe_name(f"{job.name}.{path}.prompt"), _template(predictor, job.rules)
        with tracking.locked():
            if client.get_prompt(name) is None:
                client.create_prompt(name, tags={"_mlflow_experiment_ids": f",{experiment_id},"})
            latest = next(iter(client.search_prompt_versions(name, max_results=1)), None)
            if latest is None or latest.template != template:
                latest = client.create_prompt_version(name, template)
        linked.append({"name": name, "version": str(latest.version)})
    if linked:
        client.set_tag(run_id, "mlflow.linkedPrompts", json.dumps(linked))


def _template(predictor: dspy.Predict, rules: str) -> list[dict[str, str]]:
    signature = predictor.signature
    slots = {
        name: f"{{{{{name}}}}}"
        for name, field in signature.input_fields.items()
        if field.annotation is not dspy.History
    }
    prompt = CompactAdapter().format(signature, predictor.demos[: predictor.nearest or None], slots)
    system = {"role": "system", "content": "\n".join(filter(None, [rules, prompt.system]))}
    turns = [{"role": message.role, "content": text_of(message.parts)} for message in prompt.messages]
    # Demos that do not fit are still in the bundle.
    return [system, *(turns if len(json.dumps([system, *turns])) < _LONGEST else turns[-1:])]
