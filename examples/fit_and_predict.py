"""A network takes a shortcut. With masks that mark it, the same network does not."""

from xilskorch import XILClassifier, reliance_score, wr_score
from xilskorch.datasets import load_decoy_digits
from xilskorch.models import ConvNet

train, test = load_decoy_digits()

for xil in ([], [("rrr", 10_000), ("rrr_g", 1)]):
    net = XILClassifier(ConvNet, xil=xil, max_epochs=6, batch_size=64, verbose=0, random_state=0)
    net.fit(train.X, train.y, masks=train.masks)
    print(f"xil={xil}")
    print(f"  predictions {net.predict(test.X[:10])} for {test.y[:10]}")
    print(f"  accuracy    {net.score(test.X, test.y):.1%}")
    print(f"  reliance    {reliance_score(net, test.X, test.masks):.1%}")
    print(f"  Grad-CAM wr {wr_score(net, test.X, test.masks, 'grad_cam'):.1%}")
