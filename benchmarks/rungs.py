"""Each rung of the agent, and reflexion, on the sample's tasks with the default embedded model. DATA is not read."""

import tempfile
import time
from pathlib import Path
from statistics import fmean

from honed.bundles.spec import Spec
from honed.evaluation.scoring import measure, scoring
from honed.experiments.experiment import read_experiment
from honed.experiments.preparing import prepare
from honed.experiments.scaffold import init
from honed.optimizers.plan import Lessons
from honed.optimizers.trials import Trials

from harness import start

WAYS = [(rung, False) for rung in ("prompt", "round", "chain", "loop", "plan")] + [("loop", True), ("plan", True)]


def compare(split):
    """The picker is fitted on the splits before this one, and nothing else is tuned. No reply is cached."""
    if not Path("agent.yaml").exists():
        init(Path.cwd())
    job = prepare(*read_experiment("agent.yaml"), Path(tempfile.mkdtemp()))
    lessons = Lessons([*job.splits.train, *job.splits.dev * (split == "test")])
    rows, trials = job.splits.named()[split], Trials(job.program, job.metric, {})
    spec = Spec.of(job.program, job.gateway.bindings[0])
    with scoring():
        warm = trials.build(spec, lessons)
        measure(warm, job.splits.train[:4], job.metric, "Warming up")
    scores = {}
    for rung, reflexion in WAYS:
        with scoring():
            program = trials.build(spec.with_knobs({"decide.rung": rung, "decide.reflexion": reflexion}), lessons)
            clock = time.process_time()
            records = measure(program, rows, job.metric, rung)
        name = rung + " + reflexion" * reflexion
        scores[name] = [each.score for each in records]
        print(
            f"{name}: {sum(scores[name]):.0f} of {len(rows)} {split} tasks ({100 * fmean(scores[name]):.1f}), "
            f"{sum(bool(each.error) for each in records)} errors, {fmean(each.usage.calls for each in records):.2f} LM "
            f"calls and {(time.process_time() - clock) / len(rows):.2f} CPU s a task",
            flush=True,
        )
        if split == "dev":
            for each in (each for each in records if each.score < 1 and rung in ("loop", "plan")):
                print(f"  missed: {each.row.inputs['request']} -> {each.error or each.prediction.answer!r}")
    usual = scores.pop("loop")
    for name, found in scores.items():
        gains = [new - old for new, old in zip(found, usual, strict=True)]
        print(f"{name} against loop: {gains.count(1)} won, {gains.count(-1)} lost")


if __name__ == "__main__":
    start(__doc__, dev=lambda _: compare("dev"), test=lambda _: compare("test"))
