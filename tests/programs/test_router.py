import csv

import dspy
import numpy as np
import pytest

from honed import HonedError
from honed.evaluation.routing import calibration_error
from honed.models.embedded.encoders import Encoder
from honed.programs.router import Router
from honed.programs.routing import kernel
from honed.programs.routing.calibration import belonging, calibrate
from honed.programs.routing.material import Material
from honed.programs.routing.nearest import Nearest, by_class

from support import SAMPLE

EXAMPLES = {
    "printing": ["the printer is jammed", "out of toner again", "I can't print", "my print job is stuck"],
    "network": ["wifi keeps dropping", "no internet at my desk", "the vpn won't connect", "the network is slow"],
}
ROWS = [dspy.Example(text=text, label=label) for label, texts in EXAMPLES.items() for text in texts]
JUNK = ["a recipe for leek soup", "who won the cup final in 1966", "how tall do giraffes grow"]


def fitted(rows=ROWS, method="trained", **settings):
    made = Router(Encoder(), **settings)
    made.head.method.value = method
    made.fit(rows)
    return made


def helpdesk():
    with (SAMPLE / "messages.csv").open(encoding="utf-8") as file:
        return [dspy.Example(row) for row in csv.DictReader(file) if row["label"] not in ("oos", "small_talk")]


@pytest.fixture(params=["nearest", "trained"])
def router(request):
    return fitted(method=request.param)


def test_a_message_goes_to_its_label_and_junk_is_turned_away_with_no_such_example(router):
    assert router(text="paper jam in the printer").intent == "printing"
    assert [router(text=text).intent for text in JUNK] == ["oos"] * 3


def test_chances_cover_every_label_and_agree_with_the_answer(router):
    for text in ("my wifi is down", JUNK[0], ""):
        chances, said = router.chances(text), router(text=text)
        assert list(chances) == [*router.labels, "oos"] == ["network", "printing", "oos"]
        assert sum(chances.values()) == pytest.approx(1)
        assert said.confidence == pytest.approx(chances[said.intent], abs=1e-4)


def test_a_higher_threshold_turns_more_away(router):
    router.min_confidence.value = 1.0
    assert router(text="paper jam in the printer").intent == "oos"


@pytest.mark.parametrize("text", ["", " \n"])
def test_a_blank_message_is_out_of_scope(router, text):
    assert router(text=text).intent == "oos"


@pytest.mark.parametrize("text", ["?", "印刷", "\u200b", "\ud83d"])
def test_odd_text_still_gets_a_confidence(router, text):
    assert 0 <= router(text=text).confidence <= 1


def test_an_untrained_router_says_so():
    with pytest.raises(HonedError, match="not been trained"):
        Router(Encoder())(text="hi")


def test_descriptions_alone_route_with_no_fit():
    intents = {"A1": "trouble with a printer", "WifiProblems": None, "B2": {"examples": "I forgot my password"}}
    router = Router(Encoder(), intents)
    asked = ["the toner has run out", "my wireless is down", "reset my login please", JUNK[0]]
    assert [router(text=text).intent for text in asked] == ["A1", "WifiProblems", "B2", "oos"]


def test_a_larger_share_of_strays_turns_more_away():
    rows = helpdesk()
    low, high = (fitted(rows[::2], intents={"OOS": {"share": share}}) for share in (0.01, 0.6))
    away = [sum(each(text=row.text).intent == "oos" for row in rows[1:60:2]) for each in (low, high)]
    assert away[0] == 0 < away[1]


def test_a_wrong_label_is_doubted_and_a_right_one_is_not():
    wrong = dspy.Example(text="the printer keeps jamming when I print", label="password_reset")
    rows = helpdesk()
    head = fitted([*rows, wrong]).head
    assert head.doubt(wrong.text, wrong.label)[0] == "printing"
    assert sum(bool(head.doubt(row.text, row.label)) for row in rows) < 0.05 * len(rows)


def test_keywords_match_whole_words_and_patterns_anywhere_in_any_case():
    rules = {"Network": {"keywords": ["LAN", "c++ proxy", "网络"]}, "tickets": {"patterns": r"\bINC-\d{4}\b"}}
    router = fitted(intents=rules)
    asked = {
        "the printer's lan cable": "network",
        "print the floor plan": "printing",
        "printer and C++  proxy": "network",
        "打印机网络坏了": "network",
        "printer jam, see inc-1234": "tickets",
        "printer jam, see inc-12345": "printing",
    }
    assert {text: router(text=text).intent for text in asked} == asked


def test_the_classifier_settles_rules_that_disagree_unless_one_always_holds():
    rules = {"network": {"keywords": "urgent"}, "printing": {"keywords": "desk"}}
    texts = ["urgent: toner at my desk", "urgent: wifi at my desk"]
    assert [fitted(intents=rules)(text=text).intent for text in texts] == ["printing", "network"]
    rules["network"]["always"] = True
    assert fitted(intents=rules)(text=texts[0]).intent == "network"


def test_a_pattern_that_would_run_for_ever_is_skipped(caplog):
    stuck = dspy.Example(text="printer " + "a" * 60 + "!", label="printing")
    router = fitted([*ROWS, stuck], intents={"network": {"patterns": "(a|aa)+$"}})
    assert router(text=stuck.text).intent == "printing"
    assert "was skipped" in caplog.text and "Simplify it" in router.notes()[0]


@pytest.mark.parametrize(
    ("intents", "message"),
    [
        ({"a": {"patterns": "(unclosed"}}, "a.patterns: '.unclosed' is not a usable regular expression"),
        ({"a": {"patterns": "x*"}}, "matches an empty text"),
        ({"a": {"patterns": "\bword\b"}}, "use single quotes"),
        ({"a": {"patterns": "((a{999}){999}){999}"}}, "repeats something"),
        ({"a": {"keywords": [" "]}}, "blank"),
        ({"a": {"keyword": ["x"]}}, 'Did you mean "keywords"'),
        ({"a": {"share": 0.2}}, "only oos takes a share"),
        ({"a": "x", "A": "y"}, "differ only in case"),
    ],
)
def test_a_bad_intent_is_explained(intents, message):
    with pytest.raises(HonedError, match=message):
        Router(Encoder(), intents)


def clouds(count, kinds, seed):
    random = np.random.default_rng(seed)
    classes = np.sort(random.choice(kinds, size=count))
    vectors = (np.eye(32)[classes] + random.normal(0, 0.3, (count, 32))).astype(np.float32)
    return (
        [f"message {n}" for n in random.integers(50, size=count)],
        vectors / np.linalg.norm(vectors, axis=1)[:, None],
        classes,
    )


def test_left_out_scores_are_those_of_a_classifier_that_never_saw_the_row_or_its_class():
    texts, vectors, classes = clouds(60, 4, 0)
    whole = kernel.Ridge(texts, vectors, classes, 0.0, 2.0, 0.1)

    def without(rows):
        kept = np.delete(np.arange(60), rows)
        rest = kernel.Ridge([texts[at] for at in kept], vectors[kept], classes[kept], 0.0, 2.0, 0.1)
        return rest.kernel([""] * len(rows), vectors[rows]) @ rest.coefficients

    rows, scores = whole.without_class(1)
    assert whole.left_out(np.arange(60))[[7]] == pytest.approx(without([7]), abs=1e-4)
    assert scores == pytest.approx(without(rows), abs=1e-4)


@pytest.mark.parametrize("kind", ["nearest", "exact", "anchored"])
def test_each_classifier_is_accurate_calibrated_and_wary_of_a_label_it_never_saw(monkeypatch, kind):
    monkeypatch.setattr(kernel, "EXACT_ROWS", 200 if kind == "anchored" else 10_000)
    monkeypatch.setattr(kernel, "ANCHORS", 200)
    texts, vectors, classes = clouds(1000, 8, 0)
    model = Nearest(vectors, classes) if kind == "nearest" else kernel.Ridge(texts, vectors, classes, 0.15, 2.0, 0.1)
    material = Material(texts, np.array(list("abcdefgh")), classes, np.ones(1000, dtype=bool))
    found, _ = calibrate(model, material, vectors, material.real, None)

    def read(texts, asked, truth):
        cosines = asked @ vectors[model.anchors].T
        scores = (
            by_class(cosines, found.starts) if kind == "nearest" else model.kernel(texts, asked) @ model.coefficients
        )
        chances, outside = map(np.array, zip(*map(found.chances, scores, cosines), strict=True))
        return chances.max(axis=1), chances.argmax(axis=1) == truth, outside

    sure, right, outside = read(*clouds(2000, 8, 1))
    assert len(model.anchors) == (200 if kind == "anchored" else 1000)
    assert right.mean() > (0.8 if kind == "nearest" else 0.9)
    assert calibration_error(sure, right) < 0.03
    assert (right & (belonging(sure, outside) < found.floor)).mean() < 0.005
    assert read(*clouds(200, [20], 2))[2].mean() > 2 * outside.mean()
