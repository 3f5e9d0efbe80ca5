import random
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from honed import HonedError
from honed.data.rows import Row
from honed.data.splits import deal, recall, remember, split

SHARES = {"train": 2, "dev": 1, "test": 1}


def row(text, label="a", group=None):
    return Row({"text": str(text)}, {"label": label}, group, label, f"row {text}")


rows = st.lists(
    st.builds(row, st.integers(0, 150), st.sampled_from("abc"), st.none() | st.sampled_from("uvwxyz")), max_size=80
)


def sides(parts):
    return {each.key: name for name, part in parts.items() for each in part}


@given(rows, st.integers(0, 9))
def test_every_row_lands_once_and_groups_and_duplicates_stay_together(given_rows, seed):
    parts = deal(given_rows, SHARES, {}, seed)
    assert Counter(each.content for part in parts.values() for each in part) == Counter(r.content for r in given_rows)
    for bond in ("key", "cluster"):
        seen = [{getattr(each, bond) for each in part} for part in parts.values()]
        assert sum(map(len, seen)) == len(set().union(*seen))


@given(rows, st.randoms())
def test_the_order_of_the_file_does_not_matter(given_rows, shuffler):
    assert sides(deal(given_rows, SHARES, {}, 0)) == sides(
        deal(shuffler.sample(given_rows, len(given_rows)), SHARES, {}, 0)
    )


@given(rows, rows, st.integers(0, 9))
def test_adding_rows_or_changing_the_seed_never_moves_an_old_row(old, new, seed):
    assume(old)
    before = sides(deal(old, SHARES, {}, 0))
    assert before.items() <= sides(deal(new + old, SHARES, before, seed)).items()


def test_each_label_keeps_its_share_and_a_lone_example_is_trained_on():
    labels = ["common"] * 160 + ["rare"] * 8 + ["lone"]
    random.Random(0).shuffle(labels)
    parts = split({"train": [row(n, label) for n, label in enumerate(labels)]}, {}, 0)
    assert Counter(each.stratum for each in parts.train) == {"common": 80, "rare": 4, "lone": 1}
    assert Counter(each.stratum for each in parts.test) == {"common": 40, "rare": 2}


def test_rows_shared_with_test_are_reported_and_leave_the_training_side():
    train = [row(n) for n in range(9)] + [row("Where  is MY card")]
    parts = split({"train": train, "test": [row("where is my card")]}, {}, 0)
    assert (len(parts.train + parts.dev), len(parts.test)) == (9, 1)
    assert parts.notes == ["1 row is also in test, and removed from train (first: row Where  is MY card)."]


def test_one_file_given_as_both_train_and_test_is_refused():
    with pytest.raises(HonedError, match="No train rows are left"):
        split({"train": [row(1)], "test": [row(1)]}, {}, 0)


def test_a_row_whose_label_was_mended_stays_in_its_split():
    first = split({"train": [row(n) for n in range(40)]}, {}, 0)
    remember(Path("ledger.json"), first)
    second = split({"train": [row(n, "ab"[n % 2]) for n in range(60)]}, recall(Path("ledger.json")), 0)
    assert {each.key for each in first.test} <= {each.key for each in second.test}


def test_naming_a_group_later_takes_its_rows_off_the_training_side():
    before = sides(split({"train": [row(n) for n in range(60)]}, {}, 0).named())
    parts = split({"train": [row(n, group=str(n // 3)) for n in range(60)]}, before, 0, strict_groups=True)
    assert {each.group for each in parts.train + parts.dev}.isdisjoint(each.group for each in parts.test)
    assert "of a group that is also in" in parts.notes[0]
