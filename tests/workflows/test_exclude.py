"""A name to exclude that matches nothing."""

import pytest
from simulation import competition

import kaggle_blend as kb


@pytest.fixture
def comp():
    comp, _ = competition("regression")
    comp.rename("m0", "lgbm_v2")
    return comp


@pytest.mark.parametrize("typed", ["lgmb_v2", "LGBM*", "lgbm-v2", "lgb_v2"])
def test_a_slip_in_typing_is_refused(comp, typed):
    with pytest.raises(kb.BlendError, match="but there is 'lgbm_v2'"):
        comp.blend(exclude=typed)


@pytest.mark.parametrize("typed", ["lgbm_v1", "lgbm_v2_old", "knn*"])
def test_a_model_that_is_gone_needs_no_excluding(comp, typed):
    with pytest.warns(kb.BlendWarning, match="matches no model"):
        assert len(comp.blend(exclude=typed).weights) == 4
