"""Surviving an interruption, quoting beforehand, and saying what a score is not worth."""

import json
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import honed
from honed.data.audit import near_copies
from honed.data.rows import Row
from honed.evaluation.statistics import detectable_gain, paired

from hurrying import few_traces  # noqa: F401
from support import DOUBLER, HONED, Fault, Server, cli, doubler, doubling, helped, on_test, write_numbers

pytestmark = pytest.mark.usefixtures("store")

skilled = doubling(
    lambda call, number, style: (number + len(style) + len(call.body["messages"])) % 5 < 2 + (style == "loud")
)


def experiment(server, name="server/scripted", **changes):
    settings = doubler(server, models=[server.entry(name, concurrency=2)], budget={"lm_calls": 400}) | changes
    settings["data"] |= {
        "train": write_numbers("many.csv", range(200, 290)),
        "dev": write_numbers("dev.csv", range(300, 420)),
    }
    Path("doubler.yaml").write_text(json.dumps(settings))
    return settings


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, empty_store):
    """The result of a compile that nothing interrupts, and its calls."""
    with pytest.MonkeyPatch.context() as patch, Server() as server:
        patch.chdir(tmp_path_factory.mktemp("undisturbed"))
        patch.delenv("HONED_HOME", raising=False)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        shutil.copytree(empty_store, ".honed")
        server.answer = skilled
        return honed.compile(experiment(server)), server.calls


@pytest.mark.parametrize(
    ("how", "when"), [(signal.SIGKILL, "search"), (signal.SIGINT, "search"), (signal.SIGKILL, "test")]
)
def test_after_a_kill_the_same_command_pays_only_for_calls_that_were_in_flight(server, undisturbed, how, when):
    whole, calls = undisturbed
    needed, tested = len(calls), sum(map(on_test, calls))
    experiment(server)
    fatal = 150 if when == "search" else needed - tested // 2

    def answer(call):
        if len(server.calls) >= fatal and not killed:
            killed.append(True)
            process.send_signal(how)
        return skilled(call)

    server.answer, killed = answer, []
    process = subprocess.Popen(
        [HONED, "compile", "doubler.yaml"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    said = process.communicate()[1]
    assert process.returncode and "Traceback" not in said
    done = cli("compile", "doubler.yaml", "--json")
    resumed = json.loads(done.stdout)
    assert "Resuming" in done.stderr
    # Two were in flight, and one short call shows that the model is still the same.
    assert needed <= len(server.calls) <= needed + 3
    assert (resumed["changes"], resumed["compiled"]["score"]) == (whole.changes, whole.compiled.score)
    assert sum(not on_test(each) for each in server.calls) <= 400


def interrupted(server, settings):
    server.answer = lambda call: skilled(call) if len(server.calls) < 100 else Fault(503, {})
    with pytest.raises(honed.HonedError, match="again to resume"):
        honed.compile(settings)
    server.answer = skilled
    answered = {each.text for each in server.calls[:97] if "double" in each.last}
    server.calls.clear()
    return answered


def test_after_an_outage_no_reply_is_paid_for_twice(server):
    answered = interrupted(server, settings := experiment(server))
    result = honed.compile(settings)
    assert answered.isdisjoint(each.text for each in server.calls)
    assert result.lm_calls > sum(not on_test(each) for each in server.calls) + 90


@pytest.mark.parametrize("change", ["seed", "code", "data"])
def test_a_changed_experiment_starts_afresh(server, change, caplog):
    interrupted(server, settings := experiment(server, budget={"lm_calls": 150}))
    if change == "code":
        Path("doubler.py").write_text(DOUBLER + "# changed\n")
    if change == "data":
        write_numbers("dev.csv", range(300, 421))
    result = honed.compile(settings | {"seed": int(change == "seed")})
    assert "Resuming" not in caplog.text
    assert result.lm_calls == sum(not on_test(each) for each in server.calls)


@pytest.mark.parametrize("optimizer", ["auto", "bootstrap_rs", "mipro"])
def test_a_dry_run_calls_nothing_registers_nothing_and_quotes_within_a_quarter(server, optimizer):
    settings = experiment(server, optimizer=optimizer)
    settings["models"][0]["price"] = {"input": 1, "output": 2}
    quoted = honed.quote(settings)
    assert (server.calls, list(Path(".honed").glob("replies*")), list(Path(".honed").glob("splits"))) == ([], [], [])
    server.answer = lambda call: (
        skilled(call) if call.last.startswith(("Question: double", "[[ ## question")) else helped(call)
    )
    result = honed.compile(settings)
    assert result.version == 1
    assert abs(quoted.lm_calls - result.lm_calls) <= 0.25 * result.lm_calls
    assert (quoted.test_calls, quoted.usd > 0, quoted.seconds > quoted.lm_calls / 2) == (80, True, True)


def test_a_compile_with_a_usd_limit_resumes_in_the_middle_of_its_test(server):
    priced = server.entry(price={"input": 0, "output": 200}, max_tokens=5, concurrency=1)
    settings, careful = (
        doubler(server, models=[priced], budget={"usd": 0.22}, tune="knobs"),
        doubling(lambda call, n, style: style == "careful"),
    )
    server.answer = lambda call: careful(call) if sum(map(on_test, server.calls)) < 70 else Fault(503, {})
    with pytest.raises(honed.HonedError, match="again to resume"):
        honed.compile(settings)
    server.answer = careful
    result = honed.compile(settings)
    assert (result.compiled.score, result.usd <= 0.22) == (100, True)


def test_one_rate_limit_does_not_fail_a_case_that_must_pass(server):
    faults, right = [Fault(429, {})], doubling(lambda *_: True)
    server.answer = lambda call: faults.pop() if faults and "double 77 " in call.last else right(call)
    settings = {"models": [server.entry(retries=0)], "optimizer": "none", "must_pass": write_numbers("cases.csv", [77])}
    assert (honed.compile(doubler(server, **settings)).compiled.score, faults) == (100, [])


def test_a_module_that_parses_its_replies_can_be_quoted(server):
    Path("doubler.py").write_text(
        DOUBLER.replace("return self.solve(", "return dspy.Prediction(answer=int(self.solve(").rstrip() + ".answer))"
    )
    assert honed.quote(doubler(server, budget={"lm_calls": 100})).lm_calls > 50


def test_the_quote_is_printed(server):
    experiment(server, budget={"lm_calls": 20})
    assert "smallest gain that the test can show" in cli("compile", "doubler.yaml", "--dry-run").stdout


def test_calls_are_spread_under_a_rate_limit(server):
    times = []
    server.answer = lambda call: times.append(time.monotonic()) or skilled(call)
    honed.compile(doubler(server, optimizer="none", models=[server.entry(rpm=3000, concurrency=8)]))
    assert times[-1] - times[1] >= 0.9 * 39 * 60 / 3000


def test_anthropic_is_told_which_prefix_to_cache(server):
    server.answer = lambda call: json.dumps({"answer": "2"})
    honed.compile(
        doubler(server, optimizer="none", models=[server.entry("anthropic/claude-haiku-4-5")], budget={"lm_calls": 9})
    )
    assert "cache_control" in json.dumps(server.calls[-1].body["system"])


def test_the_audit_names_each_reason_to_doubt_the_score(server):
    Path("doubler.py").write_text(
        DOUBLER.replace("    def forward", '        self.spare = dspy.Predict("a -> b")\n\n    def forward')
    )
    long = "Would you be so kind as to double 7 for me, please"
    Path("train.csv").write_text(f'question,answer\ndouble 1,2\nDouble 1,3\ndouble 2,4\ndouble 3,6\n"{long}?",14\n')
    Path("few.csv").write_text(f'question,answer\n"{long}!!",14\ndouble 9,18\n')
    settings = {"name": "audited", "program": "doubler:Doubler", "models": [server.entry()], "optimizer": "none"}
    settings |= {"data": {"train": "train.csv", "test": "few.csv"}, "rules": f"For example: {long}!! gives 14."}
    server.answer = skilled
    results = [honed.compile(settings) for _ in range(5)]
    checks = ["near copies", "conflicting labels", "small test set", "held-out text", "unreached"]
    assert [[each.check for each in result.audit] for result in results[3:]] == [checks, [*checks, "test set reuse"]]
    assert [result.test_uses for result in results] == [1, 2, 3, 4, 5]


def test_near_copies_are_found_among_many_rows_and_different_rows_are_left_alone():
    chance = np.random.default_rng(0)
    texts = [" ".join("".join(chance.choice(list("abcdefghij"), 6)) for _ in range(12)) for _ in range(1000)]
    seen, held_out = (
        [Row({"text": text}, {}) for text in each]
        for each in (texts[:800], [*texts[800:], *(f"Re: {each}" for each in texts[:50])])
    )
    assert {row.inputs["text"][:3] for row, _ in near_copies(seen, held_out)} == {"Re:"}
    assert len(near_copies(seen, held_out)) == 50


def called_better(rows, up, down, times):
    chance, groups = np.random.default_rng(0), list(map(str, range(rows)))
    draws = (chance.choice([100, -100, 0], rows, p=[up, down, 1 - up - down]) for _ in range(times))
    return sum(paired(each, groups).verdict == "better" for each in draws) / times


def test_the_detectable_gain_is_what_the_verdict_detects():
    gain = detectable_gain([Row({"n": n}, {}) for n in range(300)]) / 100
    assert 0.65 <= called_better(300, 0.1 + gain / 2, 0.1 - gain / 2, 200) <= 0.9
