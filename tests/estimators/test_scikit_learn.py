"""scikit-learn's estimator checks, with those for several labels and for sample weights."""

import pytest
from networks import quiet, quiet_regressor
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from xilskorch.models import MLP

IMPOSSIBLE = {"check_no_attributes_set_in_init": "skorch's constructor sets history_, initialized_ and virtual_params_"}
IN_FLOAT64 = "equivalence_on_dense_data", "equivalence_on_sparse_data", "subset_invariance", "order_invariance"
PARAMS = {"module__hidden": 16, "lr": 0.02, "max_epochs": 15}


@pytest.mark.filterwarnings("ignore:.*set_params")  # skorch checks its callbacks as they are set
@parametrize_with_checks([quiet(MLP, **PARAMS), quiet_regressor(MLP, **PARAMS)])
def test_scikit_learns_estimator_checks(estimator, check):
    if check.func.__name__ in IMPOSSIBLE:
        with pytest.raises(AssertionError, match="should not set any attribute"):
            check(estimator)
    elif check.func.__name__.endswith("decision_function"):
        assert not hasattr(estimator, "decision_function")
    elif check.func.__name__.endswith(IN_FLOAT64):  # they ask for more digits than float32 has
        check(clone(estimator).set_params(module=lambda hidden: MLP(hidden=hidden).double()))
    else:
        check(estimator)
