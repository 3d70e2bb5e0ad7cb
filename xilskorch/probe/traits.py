"""What one trial pass shows about a module."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..data.modality import Modality
from ..data.padding import Padding
from .blocks import Block
from .embedding import Embedding

MOST_EXTRA_TOKENS = 8  # class, distillation and register tokens


@dataclass(frozen=True)
class Architecture:
    """A transformer's sizes, and how its tokens lie."""

    n_blocks: int
    n_heads: int
    n_tokens: int  # in the trial
    width: int  # of the residual stream, or 0 if a block has none
    sequence_first: bool  # whether that is (T, N, D)
    grid: tuple[int, ...] | None  # the positions in X that the tokens stand for; () for text, None if unknown

    @classmethod
    def of(cls, blocks: list[Block], n_rows: int, grids: list[tuple[int, ...]]) -> Architecture | None:
        """`grids` are the candidates, of which the largest that leaves few tokens over is taken."""
        if not blocks:
            return None
        weights, streams = blocks[0].weights, [block.input for block in blocks if block.input is not None]
        n_tokens = weights.shape[-1]
        layouts = {stream.shape[:2] for stream in streams}
        residual = len(streams) == len(blocks) and layouts in ({(n_rows, n_tokens)}, {(n_tokens, n_rows)})
        fitting = [grid for grid in grids if not grid or 0 <= n_tokens - math.prod(grid) <= MOST_EXTRA_TOKENS]
        return cls(
            n_blocks=len(blocks),
            n_heads=weights.shape[:-2].numel() // n_rows,
            n_tokens=n_tokens,
            width=streams[0].shape[-1] if residual else 0,
            sequence_first=residual and len(streams[0]) != n_rows,
            grid=max(fitting, key=math.prod, default=None),
        )


class LayerAxes(NamedTuple):
    """Where a layer's output has its rows and its channels. Its other axes are positions."""

    rows: int | None  # None if they share an axis with something else, as windows do
    channels: int
    is_stage: bool = False  # whether the module's output depends on it in several positions, after one call


@dataclass(frozen=True)
class Traits:
    modality: Modality = Modality("table")  # noqa: RUF009  (it is frozen)
    takes_ids: bool = False  # X holds integers to look up, not values
    embedding: Embedding | None = None
    padding: Padding | None = None
    unnamed: tuple[str, ...] = ()  # see `unnamed_inputs`
    gives_probabilities: bool = False  # in evaluation mode
    trains_on_probabilities: bool | None = field(default=None, compare=False)  # None if that mode was not tried
    n_outputs: int = 0
    has_rival_outputs: bool = field(default=False, compare=False)  # whether they, or their exponentials, sum to 1
    last_convolution: int | None = None  # its number among the convolutions that run
    convolved_shape: tuple[int, ...] = ()  # of a row as it enters the first convolution
    convolved_grids: tuple[tuple[int, ...], ...] = ()  # the positions that the convolutions give
    has_layers_after_convolutions: bool = False  # linear ones, which still work on positions
    transformer: Architecture | None = None
    layers: dict[str, LayerAxes] = field(default_factory=dict, compare=False)  # `layer_axes` fills it when asked
    fast: bool = False  # whether it gives the same results on `Kernels`

    @property
    def has_stream(self) -> bool:
        """Whether it is a transformer with residual sums."""
        return self.transformer is not None and self.transformer.width > 0

    @property
    def default_layer(self) -> Literal["block", "stage", "convolution"] | None:
        """What Grad-CAM reads: the last block's input, the last layer that has positions, or the last convolution."""
        if self.transformer is not None and self.has_stream and self.transformer.grid is not None:
            return "block"
        if self.has_layers_after_convolutions and self.modality.is_grid:
            return "stage"
        return None if self.last_convolution is None else "convolution"


def token_grids(row: tuple[int, ...], convolved: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """The ways to cut a row into tokens: by a convolution, into square patches, or along an axis."""
    if convolved:
        return convolved
    if len(row) == 3:
        sides = (row[1:], row[:-1])
        return [(h // p, w // p) for h, w in sides for p in range(1, min(h, w) + 1) if not (h % p or w % p)]
    return [(size,) for size in row]


def seen_channel_axis(row: tuple[int, ...], traits: Traits) -> int | None:
    """The axis of a batch that the module takes as channels, if its first convolution or its tokens show that."""
    grid = traits.convolved_shape[1:]
    if grid and row[1:] == grid:
        return 1
    if not grid and traits.transformer is not None:
        grid = traits.transformer.grid or ()
    if traits.padding is not None or (grid and row[:-1] == grid):
        return -1
    return 1 if grid and row[1:] == grid else None
