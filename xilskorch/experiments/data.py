"""A spec's `data`, with its feedback."""

import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from .._utils.extras import import_transformers
from .._utils.memory import with_latest
from .._utils.names import unknown
from .._utils.strict import BadKey, describe
from ..data.for_labels import held_for
from ..data.framing import Framing
from ..data.image_processor import image_processing_of
from ..data.masks import KINDS
from ..data.split import Split
from ..datasets import DATASETS
from ..estimators.with_terms import XILEstimator
from ..files import SOURCES, Collection, ImageSteps, TextSteps
from ..files.holdout import KnownTestRows
from ..interaction import Feedback, Marking
from ..interaction.feedback_file import ALL
from ..storage import is_saved_model, saved_preprocessing
from .build import KeyPath, check_options, choose, paths, spec_errors_at
from .spec import Section, Spec
from .spec_file import SpecError, find_spec

Splits = tuple[Split, Split]
_GIVEN_STEPS = {"size", "resize", "channels", "colours", "mean", "std"}


def load_data(spec: str | os.PathLike[str], seed: int | None = None, run: str | None = None) -> Splits:
    """The rows that `xilskorch run` uses, with the spec's masks and feedback.

    Parameters
    ----------
    spec : str or path
        A YAML file, or the name of a bundled spec.
    seed : int, default=None
        By default the spec's first.
    run : str, default=None
        By default the spec's first.

    Returns
    -------
    train, test : Split
        Each has `X`, `y`, `masks` and `reward_masks`.

    Examples
    --------
    >>> train, test = load_data("quickstart")
    >>> train.X.shape
    (1347, 1, 28, 28)
    """
    checked = Spec.read(find_spec(os.fspath(spec)))
    if run is not None and run not in checked.runs:
        raise SpecError(unknown("run", run, checked.runs))
    parts = Data(checked).with_feedback(run or next(iter(checked.runs)), checked.seeds[0] if seed is None else seed)
    train, test = map(_with_labels_in_its_masks, parts)
    return train, test


def _with_labels_in_its_masks(part: Split) -> Split:
    """So that a user who passes on `masks` passes on what they hold for."""
    if part.only_for is None:
        return part
    return replace(part, only_for=None, **{kind: held_for(getattr(part, kind), part.only_for) for kind in KINDS})


class Data:
    """Files are read once for all seeds. The last two sets stay in memory."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.collections = spec, dict[str, Collection]()
        self._expected_by = cache(_expected_by)

    @cached_property
    def feedback(self) -> Feedback:
        with spec_errors_at("feedback"):
            return Feedback(self.spec.feedback or None)

    def splits(self, run: str, seed: int, known: KnownTestRows | None = None, model: Path | None = None) -> Splits:
        """The `known` test rows and the saved `model` repeat an earlier split of files, and its preprocessing."""
        options, path = dict(self.spec.settings(run).data), paths(self.spec, run, "data")
        kinds = [kind for kind in SOURCES if kind in options]
        if kinds:
            return self._from_files(kinds[0], options, run, seed, known, model)
        if options and "name" not in options:
            key = next(iter(options))
            raise SpecError(f"{path(key)}: {unknown('key', key, ['name', *SOURCES])}")
        load = choose("data set", options, DATASETS, path)
        check_options(load, options, path)
        with spec_errors_at(path(None)):
            return _bundled(load, tuple(({"random_state": seed} | options).items()))

    def with_feedback(self, run: str, seed: int) -> Splits:
        parts = self.splits(run, seed)
        if not self.feedback:
            return parts
        with spec_errors_at("feedback"):
            markings = [Marking(self.feedback, part.X) for part in parts if len(part)]
            for note in notes_on_strays(self.feedback, markings):
                warnings.warn(note, stacklevel=2)
            train, *test = map(marked, parts, markings, strict=False)
        return train, test[0] if test else parts[1]

    def _from_files(
        self, kind: str, options: Section, run: str, seed: int, known: KnownTestRows | None, earlier: Path | None
    ) -> Splits:
        path, model = paths(self.spec, run, "data"), self.spec.settings(run).model
        with spec_errors_at(paths(self.spec, run, "model")("weights")):
            weights = Path(str(model.get("weights")))
            saved, classes = saved_preprocessing(weights) if is_saved_model(weights) else (None, None)
        steps = None if _GIVEN_STEPS & options.keys() else saved
        if earlier is not None:
            steps, classes = saved_preprocessing(earlier)
        if steps and steps.kind != kind:
            raise SpecError(f"{path(kind)}: The model was trained on {steps.kind}, not on {kind}.")
        if kind == "images" and steps:
            options = options | _as_options(steps)
        elif kind == "images" and (saved or "pretrained" in model):
            expected = {"colours": saved.colours} if saved else self._expected_by(str(model["pretrained"]))
            options = expected | ({"resize": None} if "size" in options else {}) | options
        try:
            key = repr((options, steps))
            if key not in self.collections:
                collection = SOURCES[kind].model_validate(options).read(steps)
                self.collections = with_latest(self.collections, key, collection)
            return self.collections[key].splits(seed, steps, saved and saved.held_out, known, classes)
        except ValidationError as error:
            raise SpecError(_at_key(path, *describe(error.errors()[0]).split(": ", 1))) from None
        except BadKey as error:
            raise SpecError(_at_key(path, error.key, str(error))) from None


def require_test_rows(test: Split) -> None:
    if not len(test):
        raise SpecError("data.test: All test rows are copies of training rows. Give others, or a share such as 0.25.")


def marked(part: Split, marking: Marking) -> Split:
    masks, reward_masks = marking.over(part.masks, part.reward_masks)
    return replace(part, masks=masks, reward_masks=reward_masks)


def _preprocessing_of(train: Split) -> Any:
    """Bundled data has none of its own, but `predict` can give files its form."""
    if train.preprocessing or train.modality.kind == "text":
        return train.preprocessing or TextSteps()
    return ImageSteps(size=train.X.shape[2:], channels=1, mean=[0], std=[1 / 255])


def as_the_spec_has_it(net: XILEstimator, unfitted: XILEstimator, train: Split) -> XILEstimator:
    """A fitted copy of a spec's estimator, ready to be saved: with its preprocessing, and the spec's own callbacks."""
    net.callbacks, net.module_options_ = unfitted.callbacks, dict(unfitted.module_options_)
    net.preprocessing_ = _preprocessing_of(train)
    return net


def notes_on_strays(feedback: Feedback, markings: list[Marking]) -> Iterator[str]:
    keys = {ALL}.union(*(marking.keys for marking in markings))
    strays = [entry.name or key for key, entry in feedback.entries.items() if key not in keys]
    columns = {source.casefold() for source in getattr(markings[0].row_format, "sources", ())}
    if columns:
        entries = [*feedback.entries.values(), *markings[0].entries_over(None)]
        names = {name for entry in entries for name in (*entry.masks, *entry.reward_masks)}
        strays += sorted(f"the column {name}" for name in names if str(name).casefold() not in columns)
    if strays:
        yield (
            f"{len(strays)} annotations in {feedback.path} belong to nothing in the data, such as that of "
            f"{strays[0]}, which was removed or changed. They stay in the file."
        )


@lru_cache(maxsize=2)
def _bundled(load: Callable[..., Splits], options: tuple[tuple[str, Any], ...]) -> Splits:
    return load(**dict(options))


def _expected_by(name: str) -> Section:
    """The keys of `data` that give a Hugging Face model its images as its own processor would."""
    with spec_errors_at("model.pretrained"):
        processing = image_processing_of(name)
        if processing is not None:
            known = {key: getattr(processing, key) for key in ("colours", "mean", "std")}
            return _as_options(processing.framing) | known | {"channels": len(processing.mean)}
        config = import_transformers().AutoConfig.from_pretrained(name)
    config = getattr(config, "vision_config", config)
    size = getattr(config, "image_size", None)
    return {"channels": getattr(config, "num_channels", 3), "size": [*size] if isinstance(size, tuple) else size}


def _as_options(framing: Framing | ImageSteps) -> Section:
    resize = [*framing.resize] if isinstance(framing.resize, tuple) else framing.resize
    return {"size": [*framing.size], "resize": resize, "interpolation": framing.interpolation}


def _at_key(path: KeyPath, key: str, message: str) -> str:
    first, dot, rest = key.partition(".")
    return f"{path(first or None)}{dot}{rest}: {message}"
