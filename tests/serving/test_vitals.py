"""When a version's latest turns count as past a limit."""

from types import SimpleNamespace

from honed.app.serving.settings import Alerts
from honed.app.serving.vitals import Vitals


def vitals(*groups, **alerts):
    """Each group is a number of turns, their seconds and their ending."""
    made = Vitals(Alerts(**alerts))
    for count, seconds, ending in groups:
        for _ in range(count):
            made.note(SimpleNamespace(ending=ending, seconds=seconds, decision=None))
    return made


def test_a_candidate_is_not_blamed_for_an_outage_that_the_champion_has_too():
    outage = [(20, 0.1, "ok"), (10, 0.1, "error")]
    assert vitals(*outage).breaches(vitals(*outage)) == {}
    assert vitals(*outage).breaches(vitals((30, 0.1, "ok"))).keys() == {"errors"}


def test_clients_mistakes_count_against_no_version():
    assert vitals((50, 0.1, "bad_input"), (50, 9, "cancelled"), p95_seconds=1).breaches() == {}


def test_a_slowdown_has_to_be_both_lasting_and_noticeable():
    champion = vitals((50, 0.004, "ok"))
    assert vitals((50, 0.02, "ok")).breaches(champion) == {}
    assert vitals((19, 0.004, "ok"), (2, 5, "ok")).breaches(champion) == {}
    assert vitals((50, 0.2, "ok")).breaches(champion).keys() == {"latency"}
