"""Does a search over rrr's λ on confounded decoy digits alone pick a model that is good on the clean test set?"""

from common import arguments, report
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from xilskorch import WithMasks, XILClassifier, counterfactual_scorer, wr_scorer
from xilskorch.datasets import load_decoy_digits
from xilskorch.models import ConvNet

GRID = [0, 1e2, 1e4, 1e6]
SCORING = {"counterfactual accuracy": counterfactual_scorer(), "accuracy": "accuracy", "wr": wr_scorer()}

records = []
for seed in arguments(__doc__).seeds:
    train, test = load_decoy_digits(random_state=seed)
    data = WithMasks(train.X, train.masks), train.y
    net = XILClassifier(ConvNet, xil=["rrr"], batch_size=64, max_epochs=8, random_state=seed, verbose=0)
    results = GridSearchCV(net, {"xil__rrr__lam": GRID}, scoring=SCORING, refit=False, cv=2).fit(*data).cv_results_
    refits = [clone(net).set_params(**params).fit(*data).score(test.X, test.y) for params in results["params"]]
    picks = {measure: refits[results[f"rank_test_{measure}"].argmin()] for measure in SCORING}
    for measure, accuracy in (picks | {"the test set itself": max(refits)}).items():
        records.append({"chosen by": measure, "seed": seed, "test accuracy": accuracy})
report(records, "chosen by")
