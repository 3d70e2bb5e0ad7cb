"""A saved model on users' files."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from .._utils.writing import as_csv, set_aside, write_whole
from ..data.masks import is_text
from ..data.rows import chunks
from ..data.with_masks import take
from ..estimators.by_task import load_model
from ..estimators.with_terms import XILEstimator
from ..evaluation.explaining import by_name
from ..explainers import with_map
from ..files import ImageFiles, TableSteps, TextSteps
from ..files.tables.features import Number
from ..plot import Page
from ..plot.figures import overlaid
from ..plot.pages import highlighted
from .build import import_class, importing_from, spec_errors_at

_FILES = "predictions.csv", "explanations"
_SIDE = 256  # of a picture, at least


class Predictions:
    """Everything is read and checked when this is made, before any file is written."""

    def __init__(
        self, model: Path, files: Sequence[str], module: str | None, explainers: Sequence[str], options: Sequence[str]
    ) -> None:
        with importing_from(Path.cwd()), spec_errors_at("--module") if module else nullcontext():
            self.net = load_model(model, import_class(module) if module else None, verbose=0)
        self.X, self.names = _read(self.net, files, options)
        self.explainers = by_name([*map(with_map, explainers)]) if explainers else {}
        if self.explainers:
            self.net.explain(self.X[:1], self.explainers)

    @cached_property
    def frame(self) -> pd.DataFrame:
        net: Any = self.net
        if net.task.name == "regression":
            numbers = net.predict(self.X).reshape(len(self.names), -1)
            titles = ["prediction"] if numbers.shape[1] == 1 else [f"prediction_{name}" for name in net.task.classes]
            return pd.DataFrame({"name": self.names, **dict(zip(titles, numbers.T, strict=True))})
        probabilities = net.predict_proba(self.X)
        if net.task.name == "multi_label":
            classes = net.task.classes
            predictions: Any = ["|".join(map(str, classes[row > 0.5])) for row in probabilities]
        else:
            classes, predictions = net.classes_, net.classes_[probabilities.argmax(1)]
        columns = {
            f"p_{label}": column.astype(float).round(6) for label, column in zip(classes, probabilities.T, strict=True)
        }
        return pd.DataFrame({"name": self.names, "prediction": predictions, **columns})

    def write(self, folder: Path) -> tuple[list[str], Path | None]:
        """The names of the files, and the folder to which earlier ones were moved."""
        contents = as_csv(self.frame).encode()
        folder.mkdir(parents=True, exist_ok=True)
        earlier = set_aside(folder, _FILES)
        write_whole(folder / _FILES[0], contents)
        if self.explainers:
            (folder / _FILES[1]).mkdir()
            write = self._words if is_text(self.X) else self._columns if hasattr(self.X, "columns") else self._arrays
            write(folder / _FILES[1])
        return [*_FILES] if self.explainers else [_FILES[0]], earlier

    def _words(self, folder: Path) -> None:
        found = self.net.explain(self.X, self.explainers)
        for name, texts in found.items():
            words = pd.concat(texts, keys=self.names, names=["name", "word"]).rename("weight").reset_index()
            write_whole(folder / f"{name}.csv", as_csv(words).encode())
        pages = (
            highlighted(
                by_explainer[0].index,
                dict(zip(found, map(np.asarray, by_explainer), strict=True)),
                np.zeros(len(by_explainer[0]), bool),
            )
            for by_explainer in zip(*found.values(), strict=True)
        )
        said = self.net.task.written(self.net.predict(self.X))
        titles = (f"{name}: {label}" for name, label in zip(self.names, said, strict=True))
        Page.of(zip(titles, pages, strict=True)).save(folder / "words.html")

    def _columns(self, folder: Path) -> None:
        """One weight for each column of the file, summed over its features."""
        for name, maps in self.net.explain(self.X, self.explainers).items():
            weights = (
                pd.DataFrame(maps.T, self.X.columns, dtype=float).groupby(self.X.attrs["sources"], sort=False).sum().T
            )
            weights.insert(0, "name", self.names, allow_duplicates=True)
            write_whole(folder / f"{name}.csv", as_csv(weights).encode())

    def _arrays(self, folder: Path) -> None:
        """The maps of all rows, and for photos a picture of each."""
        arrays, size = dict[str, np.ndarray](), len(self.names)
        for rows in chunks(np.arange(size), 256):
            X = take(self.X, rows)
            for name, maps in self.net.explain(X, self.explainers).items():
                if name not in arrays:
                    path, shape = folder / f"{name}.npy", (size, *maps.shape[1:])
                    arrays[name] = np.lib.format.open_memmap(path, "w+", maps.dtype, shape)
                arrays[name][rows] = maps
                for place, row in enumerate(rows if isinstance(X, ImageFiles) else ()):
                    picture = Image.fromarray(overlaid(X[place].transpose(1, 2, 0), maps[place]))
                    zoom = -(-_SIDE // max(picture.size))
                    picture = picture.resize((zoom * picture.width, zoom * picture.height), Image.Resampling.NEAREST)
                    picture.save(folder / f"{row:0{len(str(size))}}-{Path(self.names[row]).stem[:100]}-{name}.png")


def _read(net: XILEstimator, files: Sequence[str], options: Sequence[str]) -> tuple[Any, list[str]]:
    """A model that was saved from Python has no preprocessing, and takes texts, named numbers or arrays as they are."""
    if all(Path(file).suffix == ".npy" for file in files):
        arrays = [np.load(file) for file in files]
        names = [f"{file}:{row}" for file, array in zip(files, arrays, strict=True) for row in range(len(array))]
        return np.concatenate(arrays), names
    steps = net.preprocessing_
    if steps is None and net.tokenizer:
        first, second = getattr(net, "pair_columns_", ("text", None))
        steps = TextSteps(text=first, second=second)
    if steps is None and hasattr(net, "feature_names_in_"):
        as_they_are: dict[str, Any] = {"fill": None, "mean": 0, "std": 1, "flags_empty": False}
        steps = TableSteps(columns=[Number(name=name, **as_they_are) for name in net.feature_names_in_])
    if steps is None:
        raise ValueError("This model was saved without preprocessing, so it takes only .npy files that hold its X.")
    if options and steps.kind == "images":
        raise ValueError("--set says how tables and texts are written, but this model takes images. Leave it out.")
    return steps.read(files, **{key.strip(): value for key, _, value in (option.partition("=") for option in options)})
