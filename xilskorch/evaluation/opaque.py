"""Any regressor or model with `predict_proba` as a network without gradients, so that refills can be tried on it.

Refills work on numbers. So X is encoded as numbers here, and each batch is decoded again for the model.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.base import is_regressor
from torch import Tensor, nn
from torch.utils.data import Dataset

from ..data.masks import KINDS, is_dict, is_text, to_array
from ..data.modality import modality_of
from ..data.padding import Padding
from ..data.pairs import TextPair, are_pairs
from ..data.reading import as_rows
from ..data.rows import Rows
from ..data.task import Classification, Task, TaskName
from ..data.task.deciding import task_as_it_is
from ..data.with_masks import WithMasks
from ..data.words import pieces_of
from ..probe import Network, Traits

Decode = Callable[[np.ndarray], Any]
_CLOSING = 1
_SMALLEST = 1e-300  # a probability of zero has no logit


def can_answer(model: Any) -> bool:
    return hasattr(model, "predict_proba") or _predicts_numbers(model)


def _predicts_numbers(model: Any) -> bool:
    return hasattr(model, "__sklearn_tags__") and is_regressor(model)


def as_network(model: Any, X: Any, y: Any, masks: Any, reward_masks: Any) -> tuple[Network, Rows]:
    """Masks describe X as the model takes it, also if the model is a Pipeline."""
    given = X if isinstance(X, WithMasks) else WithMasks(X)
    if is_dict(given.X) or isinstance(given.X, Dataset):
        raise TypeError(f"For a {type(model).__name__}, X must be an array, a DataFrame or a list of texts.")
    pieces = _Pieces() if is_text(given.X) or are_pairs(given.X) else None
    numbers, decode = (given.X, pieces.decoder_like(given.X)) if pieces else _encoded(given.X)
    carrier = WithMasks(numbers, *(getattr(given, kind) for kind in KINDS))
    rows = as_rows(carrier, y, masks, reward_masks, tokenizer=pieces)  # type: ignore[arg-type]
    name = _task_name(model, rows, decode)
    module = _Answering(model, decode, name)
    traits = Traits(
        modality=modality_of(rows.shape[1:], holds_tokens=pieces is not None),
        takes_ids=pieces is not None,
        padding=Padding("attention_mask", 0) if pieces else None,
        unnamed=("input_ids", "attention_mask"),
        n_outputs=module(rows.head().x).shape[1],
    )
    if name == "classification":
        task: Task = Classification(getattr(model, "classes_", None))
    else:
        task = task_as_it_is(name, module, traits.n_outputs, rows.label_columns)
    return Network(module, traits, task=task.only_for(rows.masks_hold_for)), rows


def _task_name(model: Any, rows: Rows, decode: Decode) -> TaskName:
    if _predicts_numbers(model):
        return "regression"
    if rows.y is not None and rows.y.ndim == 2:
        return "multi_label"
    if rows.y is not None:
        return "classification"
    answers = model.predict_proba(decode(rows.head().x.numpy()))
    return (
        "multi_label"
        if isinstance(answers, list) or np.abs(to_array(answers).sum(-1) - 1).max() > 0.01
        else "classification"
    )


class _Answering(nn.Module):
    def __init__(self, model: Any, decode: Decode, task: TaskName) -> None:
        super().__init__()
        predict = model.predict if task == "regression" else model.predict_proba
        self.answer, self.task = lambda numbers: predict(decode(numbers)), task
        self.precision = nn.Parameter(torch.zeros((), dtype=torch.float64))  # batches get their type from it

    def forward(self, x: Tensor) -> Tensor:
        given = self.answer(x.numpy())
        if self.task == "multi_label" and isinstance(given, list):  # forests give both classes of each label
            given = np.column_stack([both[:, 1:].sum(1) for both in given])
        answers = torch.tensor(to_array(given), dtype=torch.float64)
        if self.task == "regression":
            return answers.reshape(len(x), -1)
        if answers.ndim != 2 or answers.shape[1] < 2:
            raise ValueError(f"predict_proba must give a column for each class, not {tuple(answers.shape)}.")
        return answers.logit(1e-15) if self.task == "multi_label" else answers.clamp_min(_SMALLEST).log()


def _encoded(X: Any) -> tuple[Any, Decode]:
    if sparse.issparse(X):
        return X, lambda numbers: type(X)(numbers.astype(X.dtype))
    if isinstance(X, pd.DataFrame):
        return _encoded_table(X)
    array = to_array(X)
    if array.ndim != 2:
        return array, lambda numbers: numbers.astype(array.dtype)
    table, decode = _encoded_table(pd.DataFrame(array))
    return table.to_numpy(), lambda numbers: decode(numbers).to_numpy(array.dtype)


def _encoded_table(table: pd.DataFrame) -> tuple[pd.DataFrame, Decode]:
    """Columns of finite floats stand for themselves. In any other, a number stands for each distinct value."""
    columns, values_of = [], {}
    for place, (_, column) in enumerate(table.items()):
        if pd.api.types.is_float_dtype(column) and np.isfinite(column.to_numpy(float, na_value=np.nan)).all():
            columns.append(column.to_numpy(float))
        else:
            codes, _ = pd.factorize(column, sort=pd.api.types.is_numeric_dtype(column), use_na_sentinel=False)
            columns.append(codes)
            values_of[place] = column.iloc[np.unique(codes, return_index=True)[1]]

    def decode(numbers: np.ndarray) -> pd.DataFrame:
        decoded = [
            values_of[place].iloc[coded.round().astype(int)].reset_index(drop=True)
            if place in values_of
            else pd.Series(coded, dtype=table.dtypes.iloc[place])
            for place, coded in enumerate(numbers.T)
        ]
        return pd.concat(decoded, axis=1).set_axis(table.columns, axis=1)

    return pd.DataFrame(np.column_stack(columns), columns=table.columns, dtype=float), decode


class _Pieces:
    """A tokenizer that loses nothing: each word or sign is a token, together with the space before it."""

    fillers: ClassVar[dict[str, int]] = {}
    pads_left = has_masks_padded_left = False

    def __init__(self) -> None:
        self.ids, self.texts = {"": 0}, ["", ""]  # they pad, and close each text of a pair

    def encode(self, strings: list[str]) -> dict[str, list[list[int]]]:
        ids = [*map(self._tokens, strings)]
        return {"input_ids": ids, "attention_mask": [[1] * len(row) for row in ids]}

    def spans(self, strings: list[str]) -> list[np.ndarray]:
        found = []
        for text in strings:
            spans = pieces_of(text)
            if isinstance(text, TextPair):
                n_first = len(pieces_of(text.texts[0]))
                spans = [*spans[:n_first], (0, 0), *spans[n_first:], (0, 0)]
            found.append(np.array(spans, int).reshape(-1, 2))
        return found

    def _tokens(self, text: str) -> list[int]:
        if isinstance(text, TextPair):
            return [token for one in text.texts for token in (*self.ids_of(one), _CLOSING)]
        return self.ids_of(text)

    def ids_of(self, text: str) -> list[int]:
        text = f" {text}"
        ends = [end for _, end in pieces_of(text)]
        tokens = [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        for token in tokens:
            if self.ids.setdefault(token, len(self.texts)) == len(self.texts):
                self.texts.append(token)
        return [self.ids[token] for token in tokens]

    def decoder_like(self, X: Any) -> Decode:
        is_of_pairs = are_pairs(X) or isinstance(next(iter(X)), TextPair)

        def decode(ids: np.ndarray) -> Any:
            texts = [self._pair(row) if is_of_pairs else self._text(row) for row in ids.tolist()]
            if isinstance(X, pd.DataFrame):
                return pd.DataFrame(texts, columns=X.columns)
            return (
                np.array(texts, object).reshape(len(ids), *np.shape(texts[0]) or X.shape[1:])
                if isinstance(X, np.ndarray)
                else texts
            )

        return decode

    def _pair(self, ids: list[int]) -> tuple[str, str]:
        cut = ids.index(_CLOSING)
        return self._text(ids[:cut]), self._text(ids[cut:])

    def _text(self, ids: list[int]) -> str:
        """A word that has moved behind another needs a space, also if it had none where it came from."""
        text = ""
        for token in map(self.texts.__getitem__, ids):
            would_merge = bool(text and token) and len(pieces_of(text[-1] + token[0])) == 1 and not token[0].isspace()
            text += f" {token}" if would_merge else token
        return text.removeprefix(" ")
