"""Tiny transformers of many makes, and explainers with settings that keep tests quick."""

import numpy as np
import torch
import torch.nn.functional as F
import transformers as hf
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from torch import nn

from xilskorch.data.reading import as_rows
from xilskorch.data.task import Classification
from xilskorch.explainers import EXPLAINERS
from xilskorch.probe import Needs, Probe, inspect_module

SIZES = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 12}
CALM = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
COMMON = {"num_labels": 3, "initializer_range": 0.4}
TEXT = {"vocab_size": 30, "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
VOCABULARY = "[PAD] [UNK] [CLS] [SEP] a good bad film by spiel ##berg ##ian new york don ' t . , < b > cafe 猫 狗"


def from_config(name, kernel="sdpa", **options):
    config = getattr(hf, f"{name}Config")(**COMMON | options, attn_implementation=kernel)
    kind = hf.AutoModelForImageClassification if "image_size" in options else hf.AutoModelForSequenceClassification
    module = kind.from_config(config).double().eval()
    for name, parameter in module.named_parameters():  # they start at 0 or 1, which would hide mistakes
        parameter.data += (0.2 * torch.randn_like(parameter) + 0.1) * (parameter.ndim == 1 or "cls" in name)
    return module


def bert(kernel="sdpa", name="Bert", **options):
    return from_config(name, kernel, **SIZES | CALM | TEXT | {"max_position_embeddings": 16} | options)


def vit(kernel="sdpa", name="ViT", **options):
    return from_config(name, kernel, **SIZES | CALM | {"image_size": 12, "patch_size": 4, "num_channels": 2} | options)


def gpt2(kernel="sdpa"):
    return from_config("GPT2", kernel, n_embd=8, n_layer=2, n_head=2, n_positions=16, **TEXT)


def pooled_cnn(bias=True):
    module = nn.Sequential(
        *(nn.Conv2d(2, 4, 3, bias=bias), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 6, 2, bias=bias), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 3, bias=bias)),
    ).double()
    module[3].weight.data += 0.05  # so that most units are active
    return module


def relu_mlp(bias=True):
    return nn.Sequential(nn.Linear(6, 16, bias=bias), nn.ReLU(), nn.Linear(16, 3, bias=bias)).double()


class Encoder(nn.Module):
    """torch's encoder on token ids, read by a mean over the tokens that are not padding."""

    def __init__(self, batch_first=True, depth=2, width=8, **options):
        super().__init__()
        layer = nn.TransformerEncoderLayer(width, 2, 2 * width, 0.0, batch_first=batch_first, **options)
        self.words, self.head = (
            nn.Embedding(30, width, padding_idx=0),
            nn.Linear(width, 3, bias=options.get("bias", True)),
        )
        self.encoder = nn.TransformerEncoder(layer, depth, enable_nested_tensor=batch_first and not options)
        for parameter in self.encoder.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        self.turn = (lambda x: x) if batch_first else (lambda x: x.transpose(0, 1))

    def forward(self, input_ids, attention_mask=None):
        kept = (input_ids != 0)[..., None]
        x = self.turn(self.encoder(self.turn(self.words(input_ids)), src_key_padding_mask=input_ids == 0))
        return self.head((x * kept).sum(1) / kept.sum(1))


class ByHand(nn.Module):
    """Attention written out in one `forward`, on patches, with the class token at either end."""

    def __init__(self, style="matmul", token_last=False):
        super().__init__()
        self.style, self.place = style, -token_last
        self.patches, self.token, self.head = nn.Linear(32, 8), nn.Parameter(torch.randn(1, 1, 8)), nn.Linear(8, 3)
        self.qkv, self.out = (nn.ModuleList(nn.Linear(8, width) for _ in range(2)) for width in (24, 8))
        self.attention, self.norm = nn.MultiheadAttention(8, 2, batch_first=True), nn.LayerNorm(8)

    def forward(self, x):
        parts = [
            self.token.expand(x.shape[0], 1, 8),
            self.patches(x.unfold(2, 4, 4).unfold(3, 4, 4).movedim(1, 3).flatten(3).flatten(1, 2)),
        ]
        x = torch.cat(parts[::-1] if self.place else parts, 1)
        for qkv, out in zip(self.qkv, self.out, strict=True):
            q, k, v = qkv(h := self.norm(x)).unflatten(2, (3, 2, 4)).unbind(2)
            if self.style == "module":
                x = x + self.attention(h, h, h)[0]
            elif self.style == "einsum":
                weights = F.softmax(torch.einsum("bihd,bjhd->bhij", q, k) / 2, dim=-1)
                x = x + out(torch.einsum("bhij,bjhd->bihd", weights, v).flatten(2))
            else:
                weights = (q.transpose(1, 2) @ k.permute(0, 2, 3, 1) / 2).softmax(-1)
                mixed = out((weights @ v.transpose(1, 2)).transpose(1, 2).flatten(2))
                mixed += x
                x = mixed
        return self.head(self.norm(x[:, self.place]))


def sentences():
    """A tokenizer's output for four rows, of which all but the first are padded."""
    ids = np.random.default_rng(0).integers(4, 30, size=(4, 7))
    for row, length in zip(ids, (7, 5, 6, 4), strict=True):
        row[0], row[length - 1], row[length:] = 2, 3, 0
    return {"input_ids": ids, "attention_mask": (ids > 0).astype(int)}


def pictures():
    return np.random.default_rng(0).normal(size=(4, 2, 12, 12))


def columns():
    return np.random.default_rng(0).normal(size=(4, 6))


def take(X, rows, width=None):
    return {key: values[rows, :width] for key, values in X.items()} if isinstance(X, dict) else X[rows]


def call(module, X, **options):
    given = {key: torch.tensor(values) for key, values in X.items()} if isinstance(X, dict) else {}
    return module(**given, **options) if given else module(torch.tensor(X), **options)


def logits(module, X):
    return getattr(output := call(module, X), "logits", output).detach()


def probe_of(module, X, needs=None, masks=None, training=False):
    rows = as_rows(X, np.arange(4) % 3, masks).with_targets(Classification(np.arange(3)))
    network = inspect_module(module.train(training), rows.head())
    refiller = network.refiller(rows, np.random.default_rng(0)) if training else None
    needs = needs or Needs(attention=True, attention_gradients=True, operations=True)
    return Probe(network, network.prepare(rows.head()), needs, create_graph=training, refiller=refiller)


def quick(name, X=None, **options):
    small = {"n_steps": 3, "n_samples": 64 if name in ("lime", "anchors") else 6, "n_masks": 6, "segments": 2}
    if X is not None:
        small |= {"concept": take(X, slice(2)), "others": take(X, slice(2, 4))}
    explainer = EXPLAINERS[name]()
    return explainer.with_options(**{key: value for key, value in small.items() if key in explainer.options} | options)


def tokenizer(**options):
    own = Tokenizer(models.WordPiece({token: n for n, token in enumerate(VOCABULARY.split())}, unk_token="[UNK]"))
    own.normalizer, own.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    own.post_processor, own.decoder = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)), decoders.WordPiece()
    special = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
    return hf.PreTrainedTokenizerFast(tokenizer_object=own, **special, **options)
