"""From X, y and masks in any accepted form to checked rows."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset, Subset

from .batch import Batch, MarkedWords
from .for_labels import bare, held_for, labels_held_by
from .labels import check_labels, column_names
from .loaders import as_dataset, collate_of
from .masks import KINDS, Rule, check_masks, has_marks, is_dict, is_text
from .pairs import TextPair, with_pairs_joined
from .records import RecordReader
from .rows import Rows, chunks, given_twice
from .sources import Arrays, Collate, DatasetItems, to_tensor
from .text_masks import Spans, Words
from .texts import Texts
from .tokenizer import Tokenizer
from .with_masks import WithMasks, from_rows, refuse_rows_of_a_split


def as_rows(
    X: Any,
    y: Any = None,
    masks: Any = None,
    reward_masks: Any = None,
    *,
    key: str | None = None,
    collate: Collate | None = None,
    tokenizer: Tokenizer | None = None,
    module: nn.Module | None = None,
    must_match: bool = True,
) -> Rows:
    """Check the data and put it under one index.

    `key` names the explained entry of a dict, and `module` shows which entries of a Dataset's dicts are inputs.
    `must_match` is as in `Rule.resolve`.
    """
    if isinstance(X, Subset) and isinstance(X.dataset, Rows):
        X = X.dataset.subset(X.indices)
    if isinstance(X, Rows) and masks is None and reward_masks is None:
        return X
    if type(X).__module__ == "skorch.dataset":  # it only wraps an X and a y
        X, y = X.X, X.y if y is None else y
    if isinstance(X, Batch):
        X, key = WithMasks(X.inputs, X.masks, X.reward_masks), X.key
    X, given, held = _with_carried_masks(X, {"masks": masks, "reward_masks": reward_masks})
    X = with_pairs_joined(X, has_tokenizer=tokenizer is not None)

    source: Arrays | DatasetItems | Texts
    if isinstance(X, Dataset):
        source = DatasetItems(X, collate or collate_of(X), RecordReader(module, tokenizer))
        texts = None if tokenizer is None else _untokenized_texts(source)
        if texts is not None:
            carrier, own_labels = texts
            given = {kind: held_for(masks, held) for kind, masks in given.items()}
            return as_rows(carrier, own_labels if y is None else y, **given, tokenizer=tokenizer)
    else:
        source = Texts(X, tokenizer) if is_text(X) else Arrays(X)

    rules = {kind: value for kind, value in given.items() if isinstance(value, Rule)}
    feedback = {kind: check_masks(value, kind, X) for kind, value in given.items() if kind not in rules}
    if isinstance(source, Texts):
        feedback = {kind: source.from_tokenizer_layout(masks) for kind, masks in feedback.items()}
    if isinstance(source, DatasetItems):
        rows = Rows(source, feedback, key)
        for kind, rule in rules.items():
            rows = _with_rule_per_batch(rows, kind, rule, tokenizer)
    else:
        feedback |= {kind: value.resolve(source, tokenizer, must_match) for kind, value in rules.items()}
        rows = Rows(source, feedback, key)
    rows.tokenizer, rows.marked_words = tokenizer, marked_words_of(given, tokenizer)
    rows.masks_hold_for = held
    if y is not None:
        rows.labels, rows.label_columns = check_labels(y), column_names(y)
        if len(rows.labels) != len(rows):
            raise ValueError(f"X and y have inconsistent numbers of rows: {len(rows)} and {len(rows.labels)}.")
    return rows


def marked_words_of(given: Mapping[str, Any], tokenizer: Tokenizer | None) -> MarkedWords | None:
    masks, rewards = given.get("masks"), given.get("reward_masks")
    if isinstance(rewards, Words) and rewards.swap:
        raise ValueError("swap=True says what must not matter. Pass these Words as masks, not as reward_masks.")
    if not isinstance(masks, Words) or tokenizer is None:
        return None
    return MarkedWords([tokenizer.ids_of(word) for word in masks.words] if masks.swap else [])


def _with_carried_masks(X: Any, masks_by_kind: dict[str, Any]) -> tuple[Any, dict[str, Any], list[Any] | None]:
    """X without any `WithMasks` around it, the masks that were given in either way, and the labels they hold for."""
    given = {kind: masks for kind, masks in masks_by_kind.items() if masks is not None}
    if isinstance(X, WithMasks):
        for kind in X.feedback.keys() & given.keys():
            raise ValueError(f"X carries {kind} in WithMasks, and {kind}= was given too. Drop one.")
        X, given = X.X, given | X.feedback
    X = as_dataset(X)
    found = {kind: bare(given[kind]) for kind in KINDS if kind in given}
    for kind in [kind for kind, masks in found.items() if is_dict(masks)]:
        refuse_rows_of_a_split(given[kind], kind)
        found[kind] = from_rows(found[kind], kind, X)
    return X, {kind: masks for kind, masks in found.items() if masks is not None}, labels_held_by(*given.values())


def _untokenized_texts(source: DatasetItems) -> tuple[WithMasks, Any] | None:
    """The texts and the labels of a Dataset of dicts that hold strings. Any masks in it are lists of spans."""
    first = source.items(np.arange(1))[0]
    keys = source.records.text_keys(first) if is_dict(first) and source.collate is None else ()
    if not keys:
        return None
    records, label_key = source.items(np.arange(len(source))), source.records.label_key(first)
    spans = {kind: Spans(record[kind] for record in records) for kind in KINDS if kind in first}
    labels = None if label_key is None else [record[label_key] for record in records]
    texts = [TextPair(*map(record.get, keys)) if len(keys) == 2 else record[keys[0]] for record in records]
    return WithMasks(texts, **spans), labels


def _with_rule_per_batch(rows: Rows, kind: str, rule: Rule, tokenizer: Tokenizer | None) -> Rows:
    """A Dataset's rows may be padded anew for each batch, so a rule is applied to each."""
    if kind in rows.annotated:
        raise given_twice(kind)
    derive = partial(_masks_by_rule, rule, tokenizer)
    parts = [has_marks(derive(rows.batch(part))).flatten() for part in chunks(np.arange(len(rows)), 256)]
    marked = torch.cat(parts).numpy()
    if not marked.any():
        raise ValueError(f"{rule!r} matches nothing in the {len(rows)} rows. Check the spelling and the rows.")
    return rows.with_derived(kind, derive, marked)


def _masks_by_rule(rule: Rule, tokenizer: Tokenizer | None, batch: Batch) -> Tensor:
    masks = rule.resolve(Arrays({batch.key: batch.x}), tokenizer, must_match=False)
    return to_tensor(masks).expand(len(batch), -1)
