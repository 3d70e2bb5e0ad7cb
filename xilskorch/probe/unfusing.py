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


def _addmm(func: Any, input: Tensor, mat1: Tensor, mat2: Tensor, **factors: Any) -> Tensor:
    return func(input, mat1, mat2, **factors) if factors or input.ndim != 1 else F.linear(mat1, mat2.T, input)


def _baddbmm(func: Any, input: Tensor, batch1: Tensor, batch2: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    product = batch1 @ batch2 if alpha == 1 else (batch1 @ batch2) * alpha
    if beta == 0:  # then `input` may hold anything
        return product
    return product + (input if beta == 1 else input * beta)
