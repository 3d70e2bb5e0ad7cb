"""What `check` and `run` say of a spec's data, so that a misreading shows before any training."""

import io
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from .._utils.writing import write_whole
from ..data.masks import KINDS
from ..data.rows import chunks
from ..data.split import Split
from ..plot.marks import marked_images
from .spec import Run
from .table_defaults import is_tuned

_MEANINGS = {"masks": "must not matter", "reward_masks": "should matter"}
_MOST_LABELS, _EXAMPLES, _PICTURED, _MOST_MEASURED = 10, 3, 8, 2000
_CONTEXT = 40  # characters on each side of a mark


def choices_in(settings: Run, train: Split, test: Split) -> list[str]:
    """Nothing for bundled data, which leaves no choice."""
    if train.preprocessing is None:
        return []
    sizes = f"There are {len(train)} training rows and {len(test)} test rows, with {_labels_in(train, test)}."
    tuning = [
        "The epochs and the weight decay are chosen on a quarter of the training rows. To fix them, set max_epochs."
    ]
    return [*train.preprocessing.choices, sizes, *(tuning if is_tuned(settings, train) else ())]


def _labels_in(train: Split, test: Split) -> str:
    table = pd.concat([pd.DataFrame(part.y) for part in (train, test)])
    if train.task == "regression":
        ranges = [f"from {values.min():.4g} to {values.max():.4g}" for _, values in table.items()]
        named = ranges if len(ranges) == 1 else [f"{name} {own}" for name, own in zip(table, ranges, strict=True)]
        return f"the numbers {', '.join(named[:_MOST_LABELS])}"
    counts = Counter(table.sum().to_dict() if train.task == "multi_label" else table[0].tolist()).most_common()
    labels = ", ".join(f"{label} ({count})" for label, count in counts[:_MOST_LABELS])
    rest = f" and {len(counts) - _MOST_LABELS} more" if len(counts) > _MOST_LABELS else ""
    return f"{'any of ' if train.task == 'multi_label' else ''}the labels {labels}{rest}"


def marks_in(train: Split) -> Iterator[str]:
    """How many training rows are marked, and how much of each."""
    kinds = [kind for kind in KINDS if getattr(train, kind) is not None]
    if not kinds:
        yield "No training row is marked."
    for kind in kinds:
        part = Split(train.X, train.y, getattr(train, kind), names=train.names)
        marked = part[part.marked]
        start = f"{len(marked)} of {len(train)} training rows are marked with what {_MEANINGS[kind]}"
        start += f" for {', '.join(train.only_for)}" if train.only_for else ""
        if not len(marked):
            yield f"{start}."
            continue
        some = marked[:: len(marked) // _MOST_MEASURED + 1]
        least, median, most = np.quantile(_shares(some), [0, 0.5, 1])
        yield f"{start}. The marks cover {median:.1%} of such a row (from {least:.1%} to {most:.1%})."
        yield from (f"  {example}" for example in _examples(some))


def draw_marks(train: Split, path: Path) -> bool:
    """Write a picture of a few marked photos, if there are any."""
    if train.preprocessing is None or train.modality.kind != "image" or not len(train.marked):
        return False
    rows = train.marked[np.linspace(0, len(train.marked) - 1, min(_PICTURED, len(train.marked))).astype(int)]
    buffer = io.BytesIO()
    marked_images(train[rows]).savefig(buffer, format="png", dpi=110)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, buffer.getvalue())
    return True


def _shares(rows: Split) -> np.ndarray:
    """Of the characters, the columns or the pixels."""
    if rows.modality.kind == "text":
        pairs = zip(rows.X, rows.masks.spans([*rows.X]), strict=True)
        return np.array([len({place for span in spans for place in range(*span)}) / len(text) for text, spans in pairs])
    if rows.modality.kind == "table":
        return _marked_columns(rows).mean(1).to_numpy()
    parts = (np.asarray(rows.masks[index]) != 0 for index in chunks(np.arange(len(rows.masks)), 64))
    return np.concatenate([part.reshape(len(part), -1).mean(1) for part in parts])


def _marked_columns(rows: Split) -> pd.DataFrame:
    features = pd.DataFrame(np.asarray(rows.masks).T != 0, rows.X.columns)
    return features.groupby(rows.X.attrs["sources"], sort=False).any().T


def _examples(rows: Split) -> list[str]:
    if rows.modality.kind == "table":
        is_marked = _marked_columns(rows).any()
        return [f"Columns: {', '.join(is_marked.index[is_marked])}"]
    if rows.modality.kind != "text":
        return []
    first = rows[:_EXAMPLES]
    return [
        " ".join(f"{text[max(start - _CONTEXT, 0) : start]}[{text[start:end]}]{text[end : end + _CONTEXT]}".split())
        for text, ((start, end), *_) in zip(first.X, first.masks.spans([*first.X]), strict=True)
    ]
