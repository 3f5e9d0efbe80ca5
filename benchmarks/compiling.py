"""The search against DSPy's random search, MIPROv2 and GEPA: the same engine, adapter, proposer and rows.

Each result is kept in results.json in the project folder, so an interrupted run goes on where it was.
Calls are counted as distinct requests, which is what each would pay with DSPy's cache on and nothing stored yet.
"""

import json
import random
import shutil
from pathlib import Path
from statistics import fmean

import numpy as np

import honed
from honed.evaluation.statistics import paired
from honed.experiments import evidence
from honed.experiments.registry import Registry

from harness import start

TRAIN, DEV, TEST, CALLS = 50, 100, 150, 600
RIVALS = ("bootstrap_rs", "mipro", "gepa")
RESULTS = Path("results.json")
SETTINGS = {"hotpotqa": (0, 1, 2), "xquad-en": (0,), "canard": (0,)}


def experiment(data, name, seed):
    """The set's files, sampled to the same sizes for every optimizer."""

    def lines(split):
        found = (data / name / f"{split}.jsonl").read_text(encoding="utf-8").splitlines()
        return random.Random(seed).sample(found, len(found))

    rows = {"train": lines("train"), "test": lines("test")[:TEST]}
    if name == "hotpotqa":
        rows |= {"train": rows["train"][:TRAIN], "dev": lines("dev")[:DEV]}
    else:
        rows |= {"train": rows["train"][:TRAIN], "dev": rows["train"][TRAIN : TRAIN + DEV]}
    for split, chosen in rows.items():
        Path(f"{name}-{seed}-{split}.jsonl").write_text("\n".join(chosen), encoding="utf-8")
    shutil.copy(Path(__file__).with_name("rewriter.py"), "rewriter.py")
    own = {"program": "rewriter:Rewriter", "metric": "rewriter:overlap"}
    program = own if name == "canard" else {"program": "rag", "corpus": data / name / "corpus.jsonl"}
    return {"name": name, "data": {split: f"{name}-{seed}-{split}.jsonl" for split in rows}, "seed": seed, **program}


def results():
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def run(data, name, seed, label, calls, quote=False, **settings):
    key = f"{name} {seed} {label}"
    if key not in results():
        given = experiment(data, name, seed) | settings | {"budget": {"lm_calls": calls, "minutes": 120}}
        quoted = honed.quote(given) if quote else None
        result = honed.compile(given)
        kept = evidence.Evidence.read(Registry(name).artifact(result.run_id, evidence.FILE)).test
        found = {"calls": result.requests, "score": result.compiled.score, "baseline": result.baseline.score}
        found |= {"changes": result.changes, "quoted": quoted and quoted.lm_calls, "seconds": round(result.seconds)}
        rows = {each.row().key: [each.score, each.row().cluster] for each in kept}
        RESULTS.write_text(json.dumps(results() | {key: found | {"rows": rows}}))
        print(key, {**found, "changes": [each[:60] for each in result.changes]}, flush=True)
    return results()[key]


def each_setting():
    return [(name, seed) for name, seeds in SETTINGS.items() for seed in seeds]


def rivals(data):
    for name, seed in each_setting():
        for rival in RIVALS:
            run(data, name, seed, rival, CALLS, optimizer=rival)


def best_rival(name):
    """The one with the best held-out score over the seeds, or of equals the cheapest, and its mean calls."""
    found = {rival: [results()[f"{name} {seed} {rival}"] for seed in SETTINGS[name]] for rival in RIVALS}
    means = {rival: [fmean(each[key] for each in runs) for key in ("score", "calls")] for rival, runs in found.items()}
    best = max(means, key=lambda rival: (round(means[rival][0], 6), -means[rival][1]))
    return best, means[best][1]


def ours(data):
    for name, seed in each_setting():
        calls, prompts = best_rival(name)[1], ["instructions", "demos"]
        run(data, name, seed, "prompts, a fifth", int(calls / 5), quote=True, tune=prompts)
        run(data, name, seed, "prompts, a third", int(calls / 3), quote=True, tune=prompts)
        run(data, name, seed, "whole pipeline", int(calls), quote=seed == 0)


def report(data):
    import matplotlib.pyplot as plot

    figure, panels = plot.subplots(1, len(SETTINGS), figsize=(12, 3.6), layout="constrained")
    for panel, (name, seeds) in zip(panels, SETTINGS.items(), strict=True):
        best, _ = best_rival(name)
        for label in (*RIVALS, "prompts, a fifth", "prompts, a third", "whole pipeline"):
            runs = [(results()[f"{name} {seed} {label}"], results()[f"{name} {seed} {best}"]) for seed in seeds]
            pairs = [(mine["rows"][key], theirs["rows"][key]) for mine, theirs in runs for key in mine["rows"]]
            # Seeds share test rows, so a row's results count as one draw.
            gain = paired(np.array([100 * (a[0] - b[0]) for a, b in pairs]), [a[1] for a, _ in pairs])
            calls, score, baseline = (fmean(mine[key] for mine, _ in runs) for key in ("calls", "score", "baseline"))
            quotes = [f"{mine['quoted']}/{mine['calls']}" for mine, _ in runs if mine["quoted"]]
            print(f"{name}, {label}: {score:.1f} for {calls:.0f} calls; against {best} ", end="")
            print(f"{gain.points:+.1f} ({gain.low:+.1f} to {gain.high:+.1f}); quoted/used {quotes}")
            stock = label in RIVALS
            panel.scatter(calls, score, marker="s" if stock else "o", s=50, label=label if stock else f"auto: {label}")
        print(f"{name}, uncompiled: {baseline:.1f}")
        panel.axhline(baseline, color="grey", linestyle=":", label="uncompiled")
        panel.set(title=name, xlabel="LM calls", ylabel="held-out F1", xlim=(0, 1.05 * CALLS))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig("score-against-calls.png", dpi=90)


def verdicts(data):
    """How often `better` is said in 1,000 comparisons on 576 rows, of which a fifth differ."""
    chance, groups = np.random.default_rng(0), list(map(str, range(576)))
    for label, (up, down) in {"equal programs": (0.1, 0.1), "a true gain of 5 points": (0.125, 0.075)}.items():
        draws = (chance.choice([100, -100, 0], len(groups), p=[up, down, 0.8]) for _ in range(1000))
        print(f"{label}: {sum(paired(each, groups).verdict == 'better' for each in draws) / 10}% called better")


if __name__ == "__main__":
    start(__doc__, rivals=rivals, ours=ours, report=report, verdicts=verdicts)
