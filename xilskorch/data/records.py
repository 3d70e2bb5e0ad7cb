"""Rows that come as dicts, with their inputs, label and masks side by side."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor, nn

from .masks import KINDS, to_array
from .pairs import USUAL_PAIRS
from .tokenizer import Tokenizer

_LABEL_KEYS = "labels", "label", "y", "target"
TOKENIZER_KEYS = "input_ids", "attention_mask", "token_type_ids"
_TEXT_KEYS = "text", "sentence"


def configured_pad_token(module: object) -> int | None:
    """The id that pads, if the module has a Hugging Face config that names one."""
    return getattr(getattr(module, "config", None), "pad_token_id", None)


class RecordReader:
    """Tells the entries of a dict apart, by what `module` takes. Without a module, all numbers are inputs."""

    def __init__(self, module: nn.Module | None = None, tokenizer: Tokenizer | None = None) -> None:
        parameters = {} if module is None else inspect.signature(module.forward).parameters
        kinds = {name: parameter.kind for name, parameter in parameters.items()}
        self.named = {name for name, kind in kinds.items() if kind is not inspect.Parameter.VAR_KEYWORD}
        # A Hugging Face model swallows any keyword, and its data sets have columns that are not meant for it.
        is_hugging_face = hasattr(module, "main_input_name")
        self.takes_any = module is None or (len(self.named) < len(kinds) and not is_hugging_face)
        self.pad_token = (configured_pad_token(module) or 0) if tokenizer is None else tokenizer.pad_token
        reads_last_position = getattr(getattr(module, "config", None), "summary_type", None) == "last"
        self.pads_left = reads_last_position if tokenizer is None else tokenizer.pads_left

    def label_key(self, record: Mapping[str, Any]) -> str | None:
        """A Hugging Face model names `labels` too, but only to compute a loss of its own."""
        return next((key for key in _LABEL_KEYS if key in record and (key == "labels" or key not in self.named)), None)

    def text_keys(self, record: Mapping[str, Any]) -> tuple[str, ...]:
        """The entry that holds a row's text, or the two of its pair, if the row is not tokenized yet."""
        keys = [key for key, value in record.items() if isinstance(value, str) and key not in _LABEL_KEYS]
        if not keys or self.named.intersection(record) - {"labels"} or "input_ids" in record:
            return ()
        for pair in USUAL_PAIRS:
            if {*pair} <= {*keys}:
                return pair
        usual = [key for key in keys if key in _TEXT_KEYS] or keys
        if len(usual) > 1:
            raise ValueError(
                f"The rows have several texts, {usual}. Rename the one to classify to 'text', and the second of a pair "
                "to 'text_pair'."
            )
        return (usual[0],)

    def split(self, batch: Mapping[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
        """The inputs, the labels or None, and the masks by kind, of a collated batch."""
        if "mask" in batch and "mask" not in self.named and not self.takes_any:
            raise ValueError(
                "The rows have an entry 'mask'. Rename it to 'masks' if it marks what must not matter, to "
                "'reward_masks' if it marks what should, or remove it."
            )
        label_key = self.label_key(batch)
        feedback = {kind: batch[kind] for kind in KINDS if batch.get(kind) is not None}
        numbers = {key: value for key, value in batch.items() if key not in (label_key, *KINDS) and _is_array(value)}
        return self._inputs(numbers, [*batch]), None if label_key is None else batch[label_key], feedback

    def collate(self, records: list[Mapping[str, Any]]) -> dict[str, Any]:
        """One batch. Rows of tokens are padded, and a mask of None is one of zeros."""
        columns = {key: [record[key] for record in records] for key in records[0]}
        if "input_ids" in columns and len({len(ids) for ids in columns["input_ids"]}) > 1:
            columns.setdefault("attention_mask", [np.ones(len(ids), int) for ids in columns["input_ids"]])
            lengths = [len(ids) for ids in columns["input_ids"]]
            for key, values in columns.items():
                if all(value is None or np.shape(value) == (n,) for value, n in zip(values, lengths, strict=True)):
                    filler = self.pad_token if key == "input_ids" else 0
                    columns[key] = [self._padded(value, max(lengths), filler) for value in values]
        return {key: stacked_masks(values) if key in KINDS else _stacked(values) for key, values in columns.items()}

    def _padded(self, values: Any, length: int, filler: int) -> np.ndarray | None:
        if values is None:
            return None
        missing = length - len(values)
        return np.pad(to_array(values), (missing, 0) if self.pads_left else (0, missing), constant_values=filler)

    def _inputs(self, numbers: dict[str, Any], all_keys: list[str]) -> Any:
        wanted = {key: value for key, value in numbers.items() if key in self.named or key in TOKENIZER_KEYS}
        if not wanted and len(numbers) == 1 and self.named:
            return next(iter(numbers.values()))
        inputs = numbers if self.takes_any else wanted
        if not inputs:
            raise ValueError(
                f"The rows have the entries {all_keys}, but the module's forward takes {sorted(self.named)[:12]}. Give "
                "the input one of those names, as numbers of one shape. For texts, pass tokenizer=."
            )
        return inputs


def stacked_masks(masks: list[Any]) -> np.ndarray | None:
    """The masks of some rows as one array. None stands for no feedback."""
    given = [to_array(mask) for mask in masks if mask is not None]
    if not given:
        return None
    shapes = sorted({mask.shape for mask in given})
    if len(shapes) > 1:
        raise ValueError(f"The masks of a Dataset must all have one shape, but have {shapes}.")
    arrays = [np.zeros(shapes[0], bool) if mask is None else to_array(mask) for mask in masks]
    return np.stack([array if array.dtype.kind not in "iu" else array != 0 for array in arrays])


def _stacked(values: list[Any]) -> Any:
    """An array, unless these are no numbers of one shape."""
    if not isinstance(values[0], Tensor | np.ndarray | np.number | list | int | float):
        return values
    arrays = [to_array(value) if isinstance(value, Tensor) else np.asarray(value) for value in values]
    return np.stack(arrays) if len({array.shape for array in arrays}) == 1 else values


def _is_array(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0 and value.dtype.kind in "biuf"
    return isinstance(value, Tensor) and value.ndim > 0
