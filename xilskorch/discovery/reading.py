"""The rows of a scan, whether there is a model or not."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.utils.data import Dataset

from ..data.fingerprints import fingerprints
from ..data.loaders import as_dataset
from ..data.masks import is_dict
from ..data.modality import modality_of
from ..data.padding import Padding
from ..data.reading import as_rows
from ..data.rows import Rows, chunks
from ..data.texts import Texts
from ..data.tokenizer import Tokenizer
from ..data.with_masks import WithMasks, count_rows
from ..evaluation.context import EvaluationContext, examining
from ..files import ImageFiles
from ..probe import Network, Traits
from .phrases import Vectors


class _Undecided:
    """It stands in for a model, so that texts and raw tables are read as they are for any other."""

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.full((count_rows(X), 2), 0.5)


@contextmanager
def looking_at(net: Any, X: Any, y: Any = None, masks: Any = None) -> Iterator[EvaluationContext]:
    values = X.X if isinstance(X, WithMasks) else X
    if net is not None or not (is_dict(values) or isinstance(values, Dataset) or len(getattr(values, "shape", ())) > 2):
        with examining(_Undecided() if net is None else net, X, y, masks, any_model=True) as context:
            yield context
        return
    rows = as_rows(X, y, masks)
    holds_tokens = rows.key == "input_ids"
    traits = Traits(modality_of(rows.shape[1:], holds_tokens), holds_tokens, padding=Padding.of(rows.head(), None))
    yield EvaluationContext(Network(nn.Identity(), traits), rows)


def read_like(net: Any, X: Any) -> Rows:
    with looking_at(net, with_features(net, X)) as context:
        return context.rows


def with_features(net: Any, X: Any) -> Any:
    """X as it can be read more than once, and for a spec's model, as the features of a raw table."""
    read = getattr(getattr(net, "preprocessing_", None), "from_frame", None)
    return read(X) if read and isinstance(X, pd.DataFrame) else as_dataset(X)


def frame_of(X: Any) -> pd.DataFrame | None:
    values = X.X if isinstance(X, WithMasks) else X
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return pd.DataFrame(values, copy=False).add_prefix("column ")
    return values if isinstance(values, pd.DataFrame) else None


def keys_of(rows: Rows) -> np.ndarray:
    """They are equal for copies of a row."""
    if isinstance(rows.source, Texts):
        return np.array(rows.source.strings, object)[rows.index]
    photos = getattr(rows.source, "arrays", {}).get(None)
    if isinstance(photos, ImageFiles):
        return photos.pixel_keys[rows.index]
    return np.concatenate([fingerprints(rows.batch(part)) for part in chunks(np.arange(len(rows)), 64)])


def texts_of(rows: Rows, network: Network) -> tuple[list[str], bool]:
    """The texts, and whether they are only the numbers of tokens, for want of a tokenizer."""
    if isinstance(rows.source, Texts):
        return [rows.source.strings[row] for row in rows.index], False
    texts = []
    for part in chunks(np.arange(len(rows)), 256):
        batch = rows.batch(part)
        if rows.tokenizer is not None:
            texts += rows.tokenizer.decode(batch.x.numpy())[0]
            continue
        padding = network.traits.padding
        present = torch.ones_like(batch.x, dtype=torch.bool) if padding is None else padding.present(batch)
        texts += [" ".join(map(str, ids[kept].long().tolist())) for ids, kept in zip(batch.x, present, strict=True)]
    return texts, rows.tokenizer is None


def word_vectors(context: EvaluationContext) -> Vectors | None:
    """The direction of each word in the model's own embedding. A word of several tokens has none."""
    network, tokenizer = context.network, context.rows.tokenizer
    embedding = network.traits.embedding
    if embedding is None or not isinstance(tokenizer, Tokenizer):
        return None

    def vectors(words: list[str]) -> np.ndarray:
        tokens = [*map(tokenizer.ids_of, words)]
        table = embedding.vectors(network.eager, torch.arange(embedding.n_tokens, device=network.device)[None])[
            0
        ].float()
        found = (table[[ids[0] if ids else 0 for ids in tokens]] - table.mean(0)).cpu()
        is_usable = torch.tensor([len(ids) == 1 and word.isalpha() for ids, word in zip(tokens, words, strict=True)])
        return (torch.nn.functional.normalize(found) * is_usable[:, None]).numpy() * (table.shape[1] >= 64)

    return vectors
