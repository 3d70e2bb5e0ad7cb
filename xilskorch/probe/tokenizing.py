"""How a module wants its texts: how long, and padded with which token on which side."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from .._utils.modules import evaluating
from ..data.reading import as_rows
from ..data.records import configured_pad_token
from ..data.tokenizer import Tokenizer, as_hugging_face
from .network import Network, unnamed_inputs
from .traits import Traits

_NO_LIMIT = 10**6  # a tokenizer without a limit reports a huge one
_LIMITS = "max_position_embeddings", "max_seq_len", "max_encoder_position_embeddings", "max_decoder_position_embeddings"
_TRIAL_TEXTS = ["a b a", "a b a " * 4]
_takes_left_padding: WeakKeyDictionary[nn.Module, bool] = WeakKeyDictionary()


def tokenizer_for(module: nn.Module | None, given: Any) -> Tokenizer:
    """From a Hugging Face tokenizer or its name. A config without a pad token gets one, as its model needs that."""
    hugging_face = as_hugging_face(given)
    limits = [hugging_face.model_max_length, _NO_LIMIT, *(_length_limits(module) if module is not None else ())]
    pad_token = configured_pad_token(module)
    if pad_token is None or pad_token < 0:
        pad_token = _spare_token(hugging_face)
        if hasattr(module, "main_input_name"):
            module.config.pad_token_id = pad_token  # type: ignore[union-attr]
    limit = min(limit for limit in limits if limit and limit > 0)
    tokenizer = Tokenizer(hugging_face, limit, pad_token, pads_left=hugging_face.padding_side == "left")
    if not tokenizer.pads_left or module is None:
        return tokenizer
    if module not in _takes_left_padding:
        # Tokenizers for generating text pad on the left, also where that moves each word to another position.
        left, right = (_harm_of_padding(module, replace(tokenizer, pads_left=side)) for side in (True, False))
        _takes_left_padding[module] = left <= 10 * right + 1e-6
    return replace(tokenizer, pads_left=_takes_left_padding[module])


def _length_limits(module: nn.Module) -> list[int | None]:
    limits = []
    for name, part in module.named_modules():
        limits += [getattr(getattr(part, "config", None), key, None) for key in _LIMITS]
        if name.endswith("position_embeddings") and getattr(part, "padding_idx", None) is not None:
            limits.append(len(part.weight) - part.padding_idx - 1)  # as in RoBERTa, positions start after that row
    return limits


def _spare_token(hugging_face: Any) -> int:
    """The pad token, or else one that no text ends in: a head may read the last token that is not this one."""
    if hugging_face.pad_token_id is not None:
        return hugging_face.pad_token_id
    last = hugging_face("a")["input_ids"][-1]
    spare = (hugging_face.eos_token_id, hugging_face.bos_token_id, hugging_face.unk_token_id, 0, 1)
    return next(token for token in spare if token not in (None, last))


def _harm_of_padding(module: nn.Module, tokenizer: Tokenizer) -> float:
    """How far the logits of a short text move when it is padded."""
    rows = as_rows(_TRIAL_TEXTS, tokenizer=tokenizer)
    network = Network(module, Traits(takes_ids=True, unnamed=unnamed_inputs(module, rows.head())))
    with torch.no_grad(), evaluating(module):
        alone, padded = (network(network.prepare(rows.batch(np.array(pair))))[0] for pair in ([0, 0], [0, 1]))
    return float((alone - padded).abs().max())
