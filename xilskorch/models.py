"""Small networks that size themselves from the data, and pretrained ones by name."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._utils.extras import import_transformers
from .data.task import TaskName
from .data.task.deciding import PROBLEM_TYPES


class SelfSizing(nn.Module):
    """A network with lazy layers. Its first batch sets the input size, and the estimator the classes.

    Without an estimator, `n_classes=None` means 10.
    """

    head: nn.LazyLinear

    def __init__(self, n_classes: int | None = None, **options: Any) -> None:
        super().__init__()
        self.n_classes, self.options = n_classes, {"n_classes": n_classes, **options}  # what `load` rebuilds it from

    @property
    def awaits_size(self) -> bool:
        return self.n_classes is None and nn.parameter.is_lazy(self.head.weight)

    def size_for(self, n_outputs: int) -> None:
        if self.awaits_size:
            self.head.out_features = n_outputs


class ConvNet(SelfSizing):
    """The paper's network: two convolutions with max pooling, then two linear layers.

    It takes images `(N, C, H, W)` of at least 16×16 pixels.

    Parameters
    ----------
    n_classes : int, default=None
        By default an estimator sets it from y. Without one, it is 10.
    channels : pair of int, default=(20, 50)
        Of the two convolutions.
    hidden : int, default=256
        The width of the first linear layer.

    Examples
    --------
    >>> ConvNet(n_classes=3)(torch.rand(2, 1, 28, 28)).shape
    torch.Size([2, 3])
    """

    def __init__(self, n_classes: int | None = None, channels: Sequence[int] = (20, 50), hidden: int = 256):
        super().__init__(n_classes, channels=channels, hidden=hidden)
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
    """Linear layers with ReLU between them, on rows of any shape.

    Parameters
    ----------
    n_classes : int, default=None
        By default an estimator sets it from y. Without one, it is 10.
    hidden : int or list of int, default=512
        The width of each hidden layer.
    dropout : float, default=0.0
        The share that is dropped after each.

    Examples
    --------
    >>> MLP(n_classes=3, hidden=[16, 8])(torch.rand(2, 5)).shape
    torch.Size([2, 3])
    """

    def __init__(self, n_classes: int | None = None, hidden: int | Sequence[int] = 512, dropout: float = 0.0):
        super().__init__(n_classes, hidden=hidden, dropout=dropout)
        self.body = nn.Sequential()
        for width in [hidden] if isinstance(hidden, int) else hidden:
            self.body.extend([nn.LazyLinear(width), nn.ReLU(), nn.Dropout(dropout)])
        self.head = nn.LazyLinear(n_classes or 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(x.flatten(1)))


class ViT(SelfSizing):
    """A small vision transformer, with a class token and layer norm before each step.

    It takes images `(N, C, H, W)` whose sides are multiples of `patch`.

    Parameters
    ----------
    n_classes : int, default=None
        By default an estimator sets it from y. Without one, it is 10.
    patch : int, default=4
        The side of a patch.
    width : int, default=64
        The size of a token, which must be a multiple of 4 and of `heads`.
    depth : int, default=2
        The number of blocks.
    heads : int, default=4

    Examples
    --------
    >>> ViT(n_classes=3)(torch.rand(2, 1, 28, 28)).shape
    torch.Size([2, 3])
    """

    def __init__(self, n_classes: int | None = None, patch: int = 4, width: int = 64, depth: int = 2, heads: int = 4):
        super().__init__(n_classes, patch=patch, width=width, depth=depth, heads=heads)
        if width % 4 or width % heads:
            raise ValueError(f"width must be a multiple of 4 and of heads={heads}, but is {width}.")
        self.patch = patch
        self.patches, self.token = nn.LazyConv2d(width, patch, stride=patch), nn.Parameter(torch.zeros(1, 1, width))
        options: dict[str, Any] = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.blocks = nn.Sequential(
            *(nn.TransformerEncoderLayer(width, heads, 2 * width, **options) for _ in range(depth))
        )
        self.patch_norm, self.norm, self.head = nn.LayerNorm(width), nn.LayerNorm(width), nn.LazyLinear(n_classes or 10)

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 4 or x.shape[2] % self.patch or x.shape[3] % self.patch:
            raise ValueError(
                f"ViT takes images (N, C, H, W) with sides that are multiples of patch={self.patch}, but rows have "
                f"shape {tuple(x.shape[1:])}. Resize them, or choose another patch."
            )
        cells = self.patches(x)
        tokens = self.patch_norm(cells.flatten(2).mT) + _waves(*cells.shape[1:]).to(cells.device, cells.dtype)
        return self.head(self.norm(self.blocks(torch.cat([self.token.expand(len(x), -1, -1), tokens], 1)))[:, 0])


def _waves(width: int, rows: int, columns: int) -> Tensor:
    """Sines and cosines of each patch's row and column, `(patches, width)`."""
    places = torch.cartesian_prod(torch.arange(rows), torch.arange(columns))
    angles = (places[..., None] * torch.logspace(0.3, -1, width // 4)).flatten(1)
    return torch.cat([angles.sin(), angles.cos()], 1)


def pretrained(name: str, n_classes: int, task: TaskName | None = None) -> nn.Module:
    """A Hugging Face text or image classifier from the hub or a folder. A head of another size is made anew.

    Its weights are in float32, however they were stored.

    Parameters
    ----------
    name : str
        A name on the hub, or a folder.
    n_classes : int
        The number of outputs.
    task : {"classification", "multi_label", "regression"}, default=None
        What the head is for, in place of its own `problem_type`.

    Returns
    -------
    module : nn.Module

    Examples
    --------
    >>> resnet = pretrained("microsoft/resnet-18", n_classes=4)  # doctest: +SKIP
    """
    transformers = import_transformers()
    config = transformers.AutoConfig.from_pretrained(name)
    if task is not None:
        config.problem_type = PROBLEM_TYPES[task]
    if config.num_labels != n_classes:
        config.num_labels = n_classes
    for_text = type(config) in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING
    kind = transformers.AutoModelForSequenceClassification if for_text else transformers.AutoModelForImageClassification
    # Kernels from the hub hide their operations from explainers, and have no second derivative.
    return kind.from_pretrained(
        name, config=config, ignore_mismatched_sizes=True, dtype=torch.float32, use_kernels=False
    )


MODELS: dict[str, type[SelfSizing]] = {"conv_net": ConvNet, "mlp": MLP, "vit": ViT}
