"""What kind of data the rows are. It is decided here, once, and passed to everything that depends on it."""

from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from .._utils.names import unknown

Kind = Literal["table", "series", "image", "volume", "text"]
_POSITION_AXES: dict[Kind, int] = {"series": 1, "image": 2, "volume": 3}
_MOST_COLOURS = 4


@dataclass(frozen=True)
class Modality:
    """The kind of the rows, and the axis of a batch that holds their channels: 1, -1, or None if there is none."""

    kind: Kind
    channel_axis: int | None = None

    @property
    def is_grid(self) -> bool:
        """Whether neighbouring values belong together, as steps, pixels and voxels do."""
        return self.kind in _POSITION_AXES

    def to_channels_first(self, values: Tensor) -> Tensor:
        """A batch of grids, or its masks, as `(N, channels, *positions)`."""
        if self.channel_axis is None:
            return values.unsqueeze(1)
        return values.movedim(self.channel_axis, 1)

    def from_channels_first(self, values: Tensor) -> Tensor:
        if self.channel_axis is None:
            return values.squeeze(1)
        return values.movedim(1, self.channel_axis)


@dataclass(frozen=True)
class StatedModality:
    """A user's `modality` and `channel_axis`. What is "auto" is left to `decide`."""

    kind: Any = "auto"
    channel_axis: Any = "auto"

    def __post_init__(self) -> None:
        kinds = ["auto", "table", "text", *_POSITION_AXES]
        if self.kind not in kinds:
            raise ValueError(unknown("modality", self.kind, kinds))
        if self.channel_axis not in ("auto", 1, -1, None):
            raise ValueError(f"channel_axis must be 'auto', 1, -1 or None, but got {self.channel_axis!r}.")

    @classmethod
    def by(cls, owner: object) -> StatedModality:
        """What the parameters of an estimator say. Any other object states nothing."""
        return cls(getattr(owner, "modality", "auto"), getattr(owner, "channel_axis", "auto"))

    def decide(self, row: tuple[int, ...], holds_tokens: bool = False, seen_axis: int | None = None) -> Modality:
        """The modality of rows of the shape `row`. `seen_axis` is the one that a module takes as channels."""
        kind = self._kind(row, holds_tokens)
        if kind not in _POSITION_AXES:
            fits = holds_tokens if kind == "text" else len(row) <= 1
            self._require(fits, row)
            return Modality(kind)

        axis = self.channel_axis
        if axis == "auto":
            has_channels = len(row) > _POSITION_AXES[kind]
            axis = (seen_axis or _likely_channel_axis(kind, row)) if has_channels else None
        self._require(len(row) == _POSITION_AXES[kind] + (axis is not None) or kind == "volume", row)
        return Modality(kind, axis)

    def _kind(self, row: tuple[int, ...], holds_tokens: bool) -> Kind:
        if self.kind != "auto":
            return self.kind
        if holds_tokens:
            return "text"
        if len(row) <= 1:
            return "table"
        n_position_axes = len(row) if self.channel_axis is None else len(row) - 1
        return next((kind for kind, count in _POSITION_AXES.items() if count == n_position_axes), "volume")

    def _require(self, fits: bool, row: tuple[int, ...]) -> None:
        if not fits:
            raise ValueError(
                f"modality={self.kind!r} with channel_axis={self.channel_axis!r} does not fit rows of shape {row}. A "
                "table's rows have one axis, a series' one and an image's two beside any channels, and a text's are "
                "integers that the module looks up. Correct these parameters, or leave them at 'auto'."
            )


def modality_of(row: tuple[int, ...], holds_tokens: bool = False) -> Modality:
    """The modality as far as the rows alone show it."""
    return StatedModality().decide(row, holds_tokens)


def _likely_channel_axis(kind: Kind, row: tuple[int, ...]) -> int:
    if kind == "series":
        return -1 if row[-1] < row[0] else 1
    return -1 if row[-1] <= _MOST_COLOURS < row[0] else 1
