"""Compare combinations of methods under two explainers, with masks passed by metadata routing."""

import pandas as pd
import sklearn
from sklearn.model_selection import GridSearchCV

from xilskorch import XILClassifier, counterfactual_scorer, wr_scorer
from xilskorch.datasets import load_decoy_digits
from xilskorch.models import ConvNet

sklearn.set_config(enable_metadata_routing=True)
train, _ = load_decoy_digits()

search = GridSearchCV(
    XILClassifier(ConvNet, max_epochs=3, batch_size=64, verbose=0, random_state=0),
    {"xil": [["rrr"], ["rrr_g"], ["rrr", "rrr_g"]]},
    scoring={
        "accuracy": counterfactual_scorer(),
        "input_gradient": wr_scorer("input_gradient"),
        "grad_cam": wr_scorer("grad_cam"),
    },
    refit=False,
    cv=2,
)
search.fit(train.X, train.y, masks=train.masks)

print(pd.DataFrame(search.cv_results_).filter(regex="^param_|^mean_test").round(3).to_string(index=False))
