"""How often each metric ranks a correct paraphrase above a wrong reply that keeps the reference's boilerplate."""

import argparse
import json
import time
from pathlib import Path
from statistics import fmean, median

import dspy
from scipy.stats import binomtest

from honed.evaluation.coverage import key_facts
from honed.evaluation.metrics import f1
from honed.evaluation.replies import key_facts_in


def f1_of_facts(example, prediction):
    """Token F1 once the courtesies are gone, to show what the models add."""
    reference, said = (" ".join(key_facts_in(each)) for each in (example.answers[0], prediction.answer))
    return f1(dspy.Example(answers=[reference]), dspy.Prediction(answer=said))


def measure(metric, pairs):
    scored, seconds = [], []
    for pair in pairs:
        example = dspy.Example(question=pair["message"], answers=[pair["reference"]]).with_inputs("question")
        scores = []
        for side in ("paraphrase", "wrong"):
            clock = time.process_time()
            value = metric(example, dspy.Prediction(answer=pair[side]))
            seconds.append(time.process_time() - clock)
            scores.append(getattr(value, "score", value))
        scored.append(scores)
    wins = [right > wrong for right, wrong in scored]
    low, high = binomtest(sum(wins), len(wins)).proportion_ci(method="wilson")
    right, wrong = map(fmean, zip(*scored, strict=True))
    print(
        f"{metric.__name__}: {sum(wins)} of {len(wins)} ({fmean(wins):.1%}, {low:.1%} to {high:.1%}); "
        f"mean score {100 * right:.0f} if right, {100 * wrong:.0f} if wrong; "
        # The first row loads the models.
        f"CPU a row: median {1000 * median(seconds):.1f} ms, mean {1000 * fmean(seconds[1:]):.1f} ms"
    )
    for fault in sorted({pair["fault"] for pair in pairs}):
        own = [won for won, pair in zip(wins, pairs, strict=True) if pair["fault"] == fault]
        print(f"  {fault}: {sum(own)} of {len(own)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", choices=["dev", "held_out"], help="the pairs are model-written and model-labelled")
    lines = Path(__file__).with_name(f"replies_{parser.parse_args().split}.jsonl").read_text(encoding="utf-8")
    for each in (key_facts, f1, f1_of_facts):
        measure(each, [json.loads(line) for line in lines.splitlines()])
