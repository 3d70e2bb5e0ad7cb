"""One row's map on one pair of axes. Red speaks for the class, and blue against it."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

FOR, AGAINST, MASK = "#e5352b", "#2b6fe5", "#00b7a0"
MOST_BARS = 12


class Picture(Figure):
    """A matplotlib figure that shows in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def strength(values: np.ndarray) -> np.ndarray:
    """Values from −1 to 1."""
    return values / (np.abs(values).max(initial=0) or 1)


def overlaid(image: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A map over an image `(H, W, C)` that is made pale and grey, as RGB bytes."""
    pale, share = 0.55 + 0.45 * _stretched(image).mean(-1, keepdims=True), 0.85 * np.abs(strength(values))[..., None]
    colours = np.where(values[..., None] > 0, to_rgb(FOR), to_rgb(AGAINST))
    return (255 * (share * colours + (1 - share) * pale)).round().astype(np.uint8)


def _stretched(image: np.ndarray) -> np.ndarray:
    return (image - image.min()) / (np.ptp(image) or 1)


def draw_image(axes: Axes, image: np.ndarray, values: np.ndarray | None, mask: np.ndarray | None) -> None:
    """`image` is `(H, W, C)`."""
    if values is None:
        axes.imshow(_stretched(image) if image.shape[-1] == 3 else image.mean(-1), cmap="gray")
    else:
        axes.imshow(overlaid(image, values), interpolation="nearest")
    axes.set(xticks=[], yticks=[])
    if mask is not None:
        outline(axes, mask)


def outline(axes: Axes, mask: np.ndarray) -> None:
    """Draw along the edges of the marked pixels."""
    padded = np.pad(mask, 1).astype(int)
    y, x = np.nonzero(np.diff(padded[:, 1:-1], axis=0))
    axes.hlines(y - 0.5, x - 0.5, x + 0.5, color=MASK, linewidth=1.2, clip_on=False, zorder=3)
    y, x = np.nonzero(np.diff(padded[1:-1], axis=1))
    axes.vlines(x - 0.5, y - 0.5, y + 0.5, color=MASK, linewidth=1.2, clip_on=False, zorder=3)
    axes.set(xlim=(-0.5, mask.shape[1] - 0.5), ylim=(mask.shape[0] - 0.5, -0.5))


def draw_bars(axes: Axes, names: Sequence[str], values: np.ndarray, mask: np.ndarray | None) -> None:
    """The columns that count most."""
    top = np.argsort(np.abs(values), kind="stable")[-MOST_BARS:]
    axes.barh(range(len(top)), values[top], color=np.where(values[top] > 0, FOR, AGAINST))
    axes.set_yticks(range(len(top)), [names[column] for column in top], parse_math=False)
    for place in np.flatnonzero(mask[top]) if mask is not None else ():
        axes.axhspan(place - 0.5, place + 0.5, color=MASK, alpha=0.2, linewidth=0, zorder=0)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(labelsize=8, left=False)


def draw_series(axes: Axes, series: np.ndarray, values: np.ndarray, mask: np.ndarray | None) -> None:
    """Series `(T, C)` in grey, and their map, summed over channels, as a filled curve."""
    steps, curve = np.arange(len(series)), strength(values.sum(1)) * (np.abs(series).max() or 1)
    axes.plot(series, color="0.35", linewidth=0.9)
    for part, colour in ((curve.clip(min=0), FOR), (curve.clip(max=0), AGAINST)):
        axes.fill_between(steps, part, color=colour, alpha=0.55, linewidth=0, step="mid")
    for step in np.flatnonzero(mask.any(1)) if mask is not None else ():
        axes.axvspan(step - 0.5, step + 0.5, color=MASK, alpha=0.2, linewidth=0, zorder=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
