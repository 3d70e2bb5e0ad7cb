"""What the three kinds of files share: their options, and the way from their rows to two splits."""

import warnings
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection as Keys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from .._utils.names import look_up
from .._utils.strict import BadKey, blaming
from ..data.lazy import SparseMasks
from ..data.split import Split
from ..data.task import TaskName
from ..data.text_masks import Spans, Words
from .holdout import KnownTestRows, held_out
from .keys import key_of
from .preprocessing import HeldOut
from .tables.cells import Column
from .tables.dialect import Dialect
from .tables.table import LetterCase, Table
from .tables.words import matched_labels
from .targets import read_flags, read_numbers, with_columns

AsList = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
Numbers = Annotated[list[float], AsList]
_LABELS = "label", "class", "class label", "labels", "target"


class Source(Dialect):
    """A spec's `data`. The first of `paths` is the key that selects this kind. The dialect is that of its tables."""

    paths: ClassVar[tuple[str, ...]]

    label: Column | list[Column] | None = None
    task: TaskName | None = None
    only_for: Annotated[list[str], AsList] = []
    groups: Column | None = None
    test: float | str | dict[str, Any] = 0.25
    letter_case: LetterCase = None

    @property
    def label_columns(self) -> list[Column]:
        return self.label if isinstance(self.label, list) else [] if self.label is None else [self.label]

    @property
    def task_name(self) -> TaskName:
        return self.task or ("multi_label" if len(self.label_columns) > 1 else "classification")

    @abstractmethod
    def rows(self, like: Split | None = None, steps: Any = None) -> Split:
        """The rows before preprocessing. Test rows are read `like` the training rows. `steps` are a trained model's."""

    @abstractmethod
    def keys(self, rows: Split) -> np.ndarray: ...

    @abstractmethod
    def copies(self, test: Split, train: Split) -> np.ndarray:
        """Which test rows the model would know from its training."""

    @abstractmethod
    def fit(self, train: Split) -> Any:
        """The preprocessing."""

    def finish(self, rows: Split, steps: Any) -> Split:
        return replace(rows, X=steps.apply(rows.X), preprocessing=steps)

    def ties(self, rows: Split) -> list[np.ndarray]:
        """Copies of a row stay on one side of a split, as do the rows of a group."""
        return [self.keys(rows), *([] if rows.groups is None else [rows.groups])]

    def for_test(self) -> Self:
        given = self.test if isinstance(self.test, dict) else {self.paths[0]: self.test}
        if self.paths[0] not in given:
            raise BadKey("test", f"Name the test rows' files under {self.paths[0]}.")
        shared = self.model_dump(
            exclude_unset=True, exclude={"test", *(self.paths if isinstance(self.test, dict) else ())}
        )
        return self.model_validate(shared | given)

    def read(self, steps: Any = None) -> Collection:
        if isinstance(self.test, float) and not 0 < self.test < 1:
            raise BadKey("test", f"Give a share between 0 and 1, or the test rows' files, not {self.test:g}.")
        rows = self._with_task(self.rows(steps=steps))
        _check_labels(rows)
        if isinstance(self.test, float):
            return Collection(self, rows, None)
        try:
            test = self.for_test().rows(like=rows, steps=steps)
        except BadKey as error:
            raise BadKey("test", str(error)) from error
        try:
            y = _matched(test.y, rows.y.columns if isinstance(rows.y, pd.DataFrame) else pd.unique(rows.y), rows.task)
        except ValueError as error:
            raise BadKey("test", f"The test rows have {error}.") from None
        both = set() if rows.groups is None else {*rows.groups} & {*test.groups}
        if both:
            raise BadKey("test", f"The group {min(both)!r} has training and test rows. Move it to one side.")
        return Collection(self, rows, self._with_task(replace(test, y=y)))

    def _with_task(self, rows: Split) -> Split:
        if not self.only_for:
            return replace(rows, task=self.task_name)
        if not isinstance(rows.y, pd.DataFrame):
            raise BadKey("only_for", "It names some of several labels or numbers, but there is only one. Leave it out.")
        with blaming("only_for"):
            held = [look_up("label", name, {column: column for column in rows.y.columns}) for name in self.only_for]
        return replace(rows, task=self.task_name, only_for=held)

    def open_table(self, path: Path, names: list[Any], usual: Dialect | None = None) -> Table:
        usual_labels = _LABELS if self.label is None else ()
        return Table(path, [*self.label_columns, self.groups, *names, *usual_labels], self, usual)

    def labels_of(self, table: Table, taken: Keys[str | None]) -> tuple[list[str], Any]:
        """The labels' columns and their values."""
        with blaming("label"):
            names = [*map(table.column, self.label_columns)] or [_usual_label(table, taken)]
            if len({*names}) < len(names):
                raise ValueError("It names a column twice. List each once.")
            if self.task_name == "regression":
                return names, read_numbers(table, names)
            if self.task_name == "multi_label":
                return names, read_flags(table, names, self.letter_case)
            if len(names) > 1:
                raise ValueError("Classification has one column of labels. Name one, or leave out task.")
            return names, table.labels(names[0], self.letter_case)

    def groups_of(self, table: Table) -> tuple[str | None, np.ndarray | None]:
        if self.groups is None:
            return None, None
        with blaming("groups"):
            name = table.column(self.groups)
            groups = table.words(name).str.casefold()
            table.refuse(name, groups == "", "names no group. Fill it in.")
        return name, groups.to_numpy(object)


def _usual_label(table: Table, taken: Keys[str | None]) -> str:
    """The column with a usual name, or the only one that is not `taken`."""
    free = [name for name in table.columns if name not in taken and not name.startswith("Unnamed: ")]
    usual = _LABELS if table.find("x") else (*_LABELS, "y")  # beside an x, a y is a coordinate
    name = table.find(*usual) or (free[0] if len(free) == 1 else "")
    if not name:
        raise ValueError(f"Name the column of {table.path} that holds the labels: {', '.join(free[:40])}.")
    table.choices.append(f"The labels are in the column {name!r}.")
    return name


def _check_labels(rows: Split) -> None:
    if rows.task != "classification":
        columns = pd.DataFrame(rows.y)
        if rows.task == "multi_label" and columns.shape[1] < 2:
            raise BadKey("label", "Several labels need a column each, or one that lists them, as in cat|dog.")
        if (columns.nunique() < 2).all():
            raise BadKey("label", f"All {len(rows)} rows have the same label. Check the labels.")
        return
    counts = Counter(rows.y.tolist())
    if len(counts) < 2 or len(counts) > max(len(rows) / 2, 20):
        remedy = "Check the labels." if len(counts) < 2 else "Check the labels, or for numbers set task: regression."
        raise BadKey("label", f"There are {len(counts)} different labels in {len(rows)} rows. {remedy}")
    single = [label for label, count in counts.items() if count == 1]
    if single:
        warnings.warn(f"The label {single[0]!r} has only one row, which is for training.", stacklevel=2)


def _matched(y: Any, known: Any, task: TaskName) -> Any:
    """The labels as others spell them. `known` are the classes, or the names of the columns."""
    if isinstance(y, pd.DataFrame):
        return with_columns(y, [*map(str, known)], may_lack=task == "multi_label")
    return matched_labels(y, known) if task == "classification" else y


@dataclass
class Collection:
    """The rows of a source, read once for all seeds."""

    source: Source
    rows: Split
    test: Split | None

    def splits(
        self,
        seed: int,
        steps: Any = None,
        earlier: HeldOut | None = None,
        known: KnownTestRows | None = None,
        classes: np.ndarray | None = None,
    ) -> tuple[Split, Split]:
        """A trained model gives its `steps` and `classes`, and the test rows that it has not seen: by their `earlier`
        draw, or as `known` rows."""
        train, test, drawn = _relabelled(self.rows, classes), self.test and _relabelled(self.test, classes), None
        train = replace(train, order=np.arange(len(train)))
        if test is None:
            keys = self.source.keys(train)
            if known is None:
                is_test, drawn = self._draw(train, keys, seed, earlier)
            else:
                is_test = known.among(keys, train.names, train.written)
            order = np.random.default_rng(seed).permutation(len(train))
            goes_to_test = is_test[order]
            train, test = train[order[~goes_to_test]], train[order[goes_to_test]]
        test = self._without_copies(test, train)
        steps = (steps or self.source.fit(train)).model_copy(update={"held_out": drawn} if known is None else {})
        return self.source.finish(train, steps), self.source.finish(test, steps)

    def _without_copies(self, test: Split, train: Split) -> Split:
        is_copy = self.source.copies(test, train)
        if not is_copy.any():
            return test
        warnings.warn(
            f"{is_copy.sum()} of the {len(test)} test rows are copies of training rows, such as "
            f"{test.names[is_copy][0]}. They are not scored.",
            stacklevel=2,
        )
        return test[~is_copy]

    def _draw(self, rows: Split, keys: np.ndarray, seed: int, earlier: HeldOut | None) -> tuple[np.ndarray, HeldOut]:
        share, marked = cast(float, self.source.test), np.zeros(len(keys), bool)
        if earlier:
            seed, share = earlier.seed, share if "test" in self.source.model_fields_set else earlier.share
        if isinstance(rows.masks, SparseMasks | Words | Spans):  # a table's mask is the same in all rows
            marked[self.rows.marked] = True
        with blaming("test"):
            is_test = held_out(rows.strata, marked, self.source.ties(rows), share, seed)
        drawn = HeldOut(seed=seed, share=share, fingerprint=key_of("".join(sorted(keys[is_test])).encode()))
        if earlier and earlier != drawn:
            warnings.warn(
                "These test rows are not those that the weights were tested on. If the files overlap, the model has "
                "been trained on some of them. Give test rows that it has not seen as test.",
                stacklevel=2,
            )
        return is_test, drawn


def _relabelled(rows: Split, classes: np.ndarray | None) -> Split:
    """With the labels as a model spells them, if it has them all."""
    if classes is not None:
        with suppress(ValueError):
            return replace(rows, y=_matched(rows.y, classes, rows.task))
    return rows


def per_feature(key: str, values: list[float], count: int, things: str) -> list[float]:
    if len(values) not in (1, count) or (key == "std" and min(values) <= 0):
        number = "positive number" if key == "std" else "number"
        raise BadKey(key, f"Give one {number}, or one for each of the {count} {things}.")
    return values * (count // len(values))
