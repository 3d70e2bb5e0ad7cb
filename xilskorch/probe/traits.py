"""What one trial pass shows about a module."""

import math
from dataclasses import dataclass

from ..data.modality import Modality
from ..data.padding import Padding
from .blocks import Block

_MOST_EXTRA_TOKENS = 8  # class, distillation and register tokens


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
    def of(cls, blocks: list[Block], n_rows: int, grids: list[tuple[int, ...]]) -> "Architecture | None":
        """`grids` are the candidates, of which the largest that leaves few tokens over is taken."""
        if not blocks:
            return None
        weights, streams = blocks[0].weights, [block.input for block in blocks if block.input is not None]
        n_tokens = weights.shape[-1]
        layouts = {stream.shape[:2] for stream in streams}
        residual = len(streams) == len(blocks) and layouts in ({(n_rows, n_tokens)}, {(n_tokens, n_rows)})
        fitting = [grid for grid in grids if not grid or 0 <= n_tokens - math.prod(grid) <= _MOST_EXTRA_TOKENS]
        return cls(
            n_blocks=len(blocks),
            n_heads=weights.shape[:-2].numel() // n_rows,
            n_tokens=n_tokens,
            width=streams[0].shape[-1] if residual else 0,
            sequence_first=residual and len(streams[0]) != n_rows,
            grid=max(fitting, key=math.prod, default=None),
        )


@dataclass(frozen=True)
class Traits:
    modality: Modality = Modality("table")  # noqa: RUF009  (it is frozen)
    takes_ids: bool = False  # X holds integers to look up, not values
    embedding: str | None = None  # the layer that looks up X
    padding: Padding | None = None
    unnamed: tuple[str, ...] = ()  # see `unnamed_inputs`
    gives_probabilities: bool = False
    n_outputs: int = 0
    last_convolution: int | None = None  # its number among the convolutions that run
    convolved_shape: tuple[int, ...] = ()  # of a row as it enters the first convolution
    transformer: Architecture | None = None
    fast: bool = False  # whether it gives the same results on `Kernels`

    @property
    def n_classes(self) -> int:
        return max(self.n_outputs, 2)

    @property
    def has_stream(self) -> bool:
        """Whether it is a transformer with residual sums."""
        return self.transformer is not None and self.transformer.width > 0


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
