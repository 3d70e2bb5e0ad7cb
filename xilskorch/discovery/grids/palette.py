"""Each position's colour as one of a few codes."""

import torch
from torch import Tensor

_SURVEYED, _ROUNDS = 20_000, 5


class Palette:
    """Its colours start as far apart as they can, so that a small thing of a rare colour gets a code of its own."""

    def __init__(self, planes: Tensor, size: int) -> None:
        pixels = planes.movedim(1, -1).flatten(0, 2)
        pixels = pixels[torch.randint(len(pixels), (_SURVEYED,))]
        colours, distances = list[Tensor](), torch.full((len(pixels),), torch.inf)
        while len(colours) < size and distances.max() > 0:
            colours.append(pixels[distances.argmax()])
            distances = distances.minimum((pixels - colours[-1]).square().sum(1))
        self.colours = torch.stack(colours)
        for _ in range(_ROUNDS if pixels.shape[1] > 1 else 0):
            nearest = self._nearest(pixels)[:, None].expand_as(pixels)
            self.colours.scatter_reduce_(0, nearest, pixels, "mean", include_self=False)

    def __len__(self) -> int:
        return len(self.colours)

    def __call__(self, planes: Tensor) -> Tensor:
        """The codes `(N, H, W)`."""
        pixels = planes.movedim(1, -1)
        return torch.cat([*map(self._nearest, pixels.flatten(0, 2).split(2**14))]).view(pixels.shape[:3])

    def _nearest(self, pixels: Tensor) -> Tensor:
        if pixels.shape[1] > 1:
            return torch.addmm(self.colours.square().sum(1), pixels, self.colours.T, alpha=-2).min(1).indices
        levels, order = self.colours[:, 0].sort()
        return order[torch.bucketize(pixels[:, 0].contiguous(), (levels[1:] + levels[:-1]) / 2)]
