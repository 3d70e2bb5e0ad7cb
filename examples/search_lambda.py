"""Choose λ on confounded data alone. Plain accuracy would choose the model that cheats."""

import pandas as pd
from sklearn.model_selection import GridSearchCV

from xilskorch import WithMasks, XILClassifier, counterfactual_scorer, wr_scorer
from xilskorch.datasets import load_decoy_digits
from xilskorch.models import MLP

train, test = load_decoy_digits()

search = GridSearchCV(
    XILClassifier(MLP, xil=["consistency"], batch_size=64, verbose=0, random_state=0),
    {"xil__consistency__lam": [0, 0.01, 1, 100]},
    scoring={"plain": "accuracy", "counterfactual": counterfactual_scorer(), "wr": wr_scorer()},
    refit="counterfactual",
    cv=2,
)
search.fit(WithMasks(train.X, train.masks), train.y)

print(pd.DataFrame(search.cv_results_).filter(regex="^param_|^mean_test").round(3).to_string(index=False))
print(f"{search.best_params_} scores {search.best_estimator_.score(test.X, test.y):.1%} on the test set")
