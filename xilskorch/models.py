"""Two small networks that size themselves from the data."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class SelfSizing(nn.Module):
    """A network with lazy layers. Its first batch sets the input size, and the estimator the classes.

    Without an estimator, `n_classes=None` means 10.
    """

    n_classes: int | None
    head: nn.LazyLinear

    def size_for(self, n_classes: int) -> None:
        if self.n_classes is None and nn.parameter.is_lazy(self.head.weight):
            if n_classes < 2:
                raise ValueError("y has only one class. Add rows of another, or list all labels as classes=.")
            self.head.out_features = n_classes


class ConvNet(SelfSizing):
    """The paper's network: two convolutions with max pooling, then two linear layers.

    It takes images `(N, C, H, W)` of at least 16×16 pixels.
    """

    def __init__(self, n_classes: int | None = None, channels: Sequence[int] = (20, 50), hidden: int = 256):
        super().__init__()
        self.n_classes = n_classes
        self.conv1 = nn.LazyConv2d(channels[0], kernel_size=5)
        self.conv2 = nn.LazyConv2d(channels[1], kernel_size=5)
        self.hidden = nn.LazyLinear(hidden)
        self.head = nn.LazyLinear(n_classes or 10)

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 4 or min(x.shape[2:]) < 16:
            raise ValueError(
                f"ConvNet takes images (N, C, H, W) of at least 16×16 pixels, but rows have shape "
                f"{tuple(x.shape[1:])}. Add a channel axis with X[:, None], or use MLP."
            )
        # Channels-last memory, and pooling before the ReLU, give the same values in half the time.
        x = x.to(memory_format=torch.channels_last)
        x = F.relu(F.max_pool2d(self.conv1(x), 2))
        x = F.relu(F.max_pool2d(self.conv2(x), 2))
        return self.head(F.relu(self.hidden(x.flatten(1))))


class MLP(SelfSizing):
    """Linear layers with ReLU between them, on rows of any shape."""

    def __init__(self, n_classes: int | None = None, hidden: int | Sequence[int] = 512, dropout: float = 0.0):
        super().__init__()
        self.n_classes = n_classes
        self.body = nn.Sequential()
        for width in [hidden] if isinstance(hidden, int) else hidden:
            self.body.extend([nn.LazyLinear(width), nn.ReLU(), nn.Dropout(dropout)])
        self.head = nn.LazyLinear(n_classes or 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(x.flatten(1)))


MODELS: dict[str, type[SelfSizing]] = {"conv_net": ConvNet, "mlp": MLP}
