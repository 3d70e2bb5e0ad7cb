"""Stop a small vision transformer from reading a decoy square, and see where each explainer says it looks."""

from xilskorch import XILClassifier, faithfulness
from xilskorch.callbacks import OneCycle
from xilskorch.datasets import load_decoy_digits
from xilskorch.models import ViT
from xilskorch.plot import show

train, test = load_decoy_digits()
explainers = ["attention_rollout", "tmme", "alti", "attcat", "grad_cam", "integrated_gradients"]

for title, masks in (("plain", None), ("revised", train.masks)):
    net = XILClassifier(ViT, max_epochs=10, batch_size=32, callbacks=[OneCycle()], verbose=0, random_state=0)
    net.fit(train.X, train.y, masks=masks)
    print(f"{title}: accuracy {net.score(test.X, test.y):.1%}")
    show(net, test.X[:4], explainers, masks=test.masks[:4]).savefig(f"{title}.png")
print("Wrote plain.png and revised.png")

for explainer in explainers:
    result = faithfulness(net, test.X[:20], explainer)
    print(f"{explainer}: deletion {result.deletion:.2f}, insertion {result.insertion:.2f}")
