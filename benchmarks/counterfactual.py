"""Does counterfactual accuracy on confounded rows foretell the test accuracy of a plainly trained model?"""

from xilskorch import XILClassifier, counterfactual_score
from xilskorch.datasets import DATASETS
from xilskorch.models import ConvNet

print("| Data | Validation accuracy | Counterfactual accuracy | Test accuracy |\n|---|---|---|---|")
for name in ("decoy_digits", "decoy_mnist", "decoy_fashion_mnist"):
    train, test = DATASETS[name]()
    fit, valid = train[: len(train) * 5 // 6], train[len(train) * 5 // 6 :]
    schedule = {"max_epochs": 10} if name == "decoy_digits" else {"max_epochs": 3, "batch_size": 256}
    net = XILClassifier(ConvNet, verbose=0, random_state=0, **schedule).fit(fit.X, fit.y)
    estimate = counterfactual_score(net, valid.X, valid.y, valid.masks)
    scores = net.score(valid.X, valid.y), estimate, net.score(test.X, test.y)
    print(f"| `{name}` |", " | ".join(f"{score:.1%}" for score in scores), "|", flush=True)
