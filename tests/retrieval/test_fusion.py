import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from honed.retrieval.fusion import fuse

score = st.one_of(st.just(np.nan), st.floats(-50, 50, width=16))
pairs = st.lists(st.tuples(score, score), min_size=1, max_size=20).map(lambda each: np.array(each).T)
methods = st.sampled_from(["minmax", "rrf"])


@given(pairs, st.floats(0.01, 0.99), methods)
def test_fusion_scores_each_found_item_between_zero_and_one(scores, weight, method):
    fused = fuse(*scores, weight, method)
    assert (np.isnan(fused) == np.isnan(scores).all(axis=0)).all()
    assert not ((fused < 0) | (fused > 1 + 1e-9)).any()


@given(pairs, st.floats(0.01, 0.99), methods)
def test_an_item_that_leads_both_rankings_leads_the_fused_one(scores, weight, method):
    fused = fuse(*np.append(scores, [[60], [60]], axis=1), weight, method)
    assert np.nanargmax(fused) == len(fused) - 1


@given(pairs, methods)
def test_a_ranking_with_no_weight_has_no_say(scores, method):
    alone = fuse(scores[0], np.full_like(scores[1], np.nan), 0.0, method)
    assert np.array_equal(fuse(*scores, 0.0, method), alone, equal_nan=True)
