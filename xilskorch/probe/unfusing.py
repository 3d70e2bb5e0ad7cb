"""Fused attention as the plain operations that it stands for."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import redispatch_function

from .interceptor import Interceptor


class Unfusing(Interceptor):
    """The modes that were entered before this one see softmax, matrix products and linear layers only."""

    def __init__(self) -> None:
        super().__init__({"scaled_dot_product_attention": _attend, "addmm": _addmm, "baddbmm": _baddbmm})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.multi_head_attention_forward:
            with self:  # a mode is off inside the function that it intercepts
                return redispatch_function(func, types, args, kwargs or {})
        return super().__torch_function__(func, types, args, kwargs)


def _attend(
    func: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        key, value = (part.repeat_interleave(query.shape[-3] // part.shape[-3], -3) for part in (key, value))
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if attn_mask is None:
        return F.dropout(scores.softmax(-1), dropout_p) @ value
    bias = attn_mask.to(scores.dtype).log() if attn_mask.dtype == torch.bool else attn_mask
    weights = (scores + bias.clamp_min(torch.finfo(bias.dtype).min)).softmax(-1)
    return (F.dropout(weights, dropout_p) @ value).masked_fill(bias.isneginf().all(-1, keepdim=True), 0)


def _addmm(func: Any, bias: Tensor, x: Tensor, weight: Tensor, **factors: Any) -> Tensor:
    return func(bias, x, weight, **factors) if factors or bias.ndim != 1 else F.linear(x, weight.T, bias)


def _baddbmm(func: Any, bias: Tensor, first: Tensor, second: Tensor, **factors: Any) -> Tensor:
    return func(bias, first, second, **factors) if factors else first @ second + bias
