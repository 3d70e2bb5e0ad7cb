"""Tiny random Hugging Face classifiers of many families, and tokenizers of several kinds."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

LIMIT = 32
_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
_BERT = _SIZES | {"max_position_embeddings": LIMIT}
_ROBERTA = _SIZES | {"max_position_embeddings": LIMIT + 2}
_LLAMA = _BERT | {"num_key_value_heads": 1, "head_dim": 8}
_BART = {"d_model": 16, "max_position_embeddings": LIMIT, "init_std": 0.3, "decoder_start_token_id": 2} | {
    f"{part}_{size}": value
    for part in ("encoder", "decoder")
    for size, value in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 16))
}

# Each family's sizes, the kind of its tokenizer, and that tokenizer's options.
TEXT = {
    "Bert": (_BERT, "wordpiece", {}),
    "DistilBert": (
        {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24, "max_position_embeddings": LIMIT},
        "wordpiece",
        {},
    ),
    "Electra": (_BERT | {"embedding_size": 8}, "wordpiece", {}),
    "Albert": (_BERT | {"embedding_size": 8}, "sentencepiece", {}),
    "Roberta": (_ROBERTA, "bytes", {}),
    "XLMRoberta": (_ROBERTA, "sentencepiece", {}),
    "MPNet": (_ROBERTA, "wordpiece", {}),
    "DebertaV2": (_BERT | {"relative_attention": True, "pooler_hidden_size": 16}, "sentencepiece", {}),
    "ModernBert": (_BERT | {"cls_token_id": 0, "sep_token_id": 2}, "bytes", {}),
    "Longformer": (_ROBERTA | {"attention_window": 4}, "bytes", {}),
    "BigBird": (_BERT | {"sep_token_id": 2}, "sentencepiece", {}),
    "XLNet": ({"d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 24}, "sentencepiece", {"padding_side": "left"}),
    "GPT2": (
        {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": LIMIT, "pad_token_id": None},
        "bytes",
        {"pad_token": None},
    ),
    "GPTNeo": (
        {
            "hidden_size": 16,
            "num_layers": 2,
            "num_heads": 2,
            "attention_types": [[["global", "local"], 1]],
            "max_position_embeddings": LIMIT,
        },
        "bytes",
        {"padding_side": "left"},
    ),
    "OPT": (_BERT | {"ffn_dim": 24, "word_embed_proj_dim": 8, "init_std": 0.3}, "bytes", {}),
    "Bloom": ({"hidden_size": 16, "n_layer": 2, "n_head": 2}, "bytes", {"padding_side": "left"}),
    "Llama": (_LLAMA, "unsplit", {"padding_side": "left"}),
    "Qwen2": (_LLAMA, "bytes", {}),
    "Gemma": (_LLAMA, "unsplit", {"padding_side": "left"}),
    "Bart": (_BART | {"max_position_embeddings": 512}, "bytes", {"model_max_length": LIMIT}),
    "MBart": (_BART | {"scale_embedding": True}, "sentencepiece", {}),
    "T5": (
        {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 1},
        "sentencepiece",
        {},
    ),
}

_VIT = _SIZES | {"image_size": 32, "patch_size": 8}
_SWIN = {
    "image_size": 32,
    "patch_size": 2,
    "embed_dim": 8,
    "depths": [1, 2, 1],
    "num_heads": [1, 2, 2],
    "window_size": 4,
}
_STAGES = {"hidden_sizes": [8, 12], "depths": [1, 1]}
# Each family's sizes, and the side of the grid that its last stage has for images of 32×32.
IMAGE = {
    "ViT": (_VIT, 4),
    "DeiT": (_VIT | {"architectures": ["DeiTForImageClassification"]}, 4),
    "Beit": (_VIT, 4),
    "Dinov2": (_VIT, 4),
    "CLIP": ({"vision_config": _VIT, "text_config": _SIZES}, 4),
    "Siglip": ({"vision_config": _VIT, "text_config": _SIZES}, 4),
    "Swin": (_SWIN, 4),
    "Swinv2": (_SWIN | {"pretrained_window_sizes": [0, 0, 0]}, 4),
    "ResNet": (_STAGES | {"embedding_size": 8, "layer_type": "basic"}, 4),
    "RegNet": (_STAGES | {"embedding_size": 8, "groups_width": 4}, 4),
    "ConvNext": (_STAGES | {"num_stages": 2, "layer_scale_init_value": 0.5}, 4),
    "MobileNetV2": ({"image_size": 32, "depth_multiplier": 0.1, "output_stride": 8, "finegrained_output": False}, 4),
    "PoolFormer": (_STAGES | {"num_encoder_blocks": 2, "patch_sizes": [7, 3], "strides": [4, 2], "padding": [2, 1]}, 4),
    "Segformer": (
        _STAGES
        | {
            "num_encoder_blocks": 2,
            "patch_sizes": [7, 3],
            "strides": [4, 2],
            "sr_ratios": [2, 1],
            "num_attention_heads": [1, 2],
            "mlp_ratios": [2, 2],
        },
        4,
    ),
    "FocalNet": (
        {
            "image_size": 32,
            "embed_dim": 8,
            "depths": [1, 1],
            "hidden_sizes": [8, 16],
            "focal_levels": [1, 1],
            "focal_windows": [3, 3],
        },
        4,
    ),
}

_CORPUS = ["the film was good", "a dull plot, and long", "by spiel berg .", "so bad"]


def text_model(family):
    ids = {"vocab_size": 300, "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    return _built(hf.AutoModelForSequenceClassification, family, ids | TEXT[family][0])


def image_model(family):
    return _built(hf.AutoModelForImageClassification, family, IMAGE[family][0])


def _built(head, family, options):
    torch.manual_seed(0)
    model = head.from_config(getattr(hf, f"{family}Config")(**options, num_labels=3)).eval()
    for parameter in model.parameters():  # the usual start gives nearly the same answer for every row
        parameter.data += torch.randn_like(parameter) * (0.1 if parameter.ndim == 1 else parameter[0].numel() ** -0.5)
    return model


def tokenizer(kind, **options):
    """Trained on so little that most words fall into several tokens."""
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    if kind == "wordpiece":
        letters = sorted({*"".join(_CORPUS)} - {" "})
        tokens = [*special, *letters, *(f"##{letter}" for letter in letters), "the", "film", "good", "spiel", "##berg"]
        own = Tokenizer(models.WordPiece({token: number for number, token in enumerate(tokens)}, unk_token="<unk>"))
        own.pre_tokenizer, own.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    else:
        own = Tokenizer(models.BPE(unk_token="<unk>"))
        is_bytes = kind == "bytes"
        own.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False) if is_bytes else pre_tokenizers.Metaspace()
        own.decoder = decoders.ByteLevel() if is_bytes else decoders.Metaspace()
        alphabet = pre_tokenizers.ByteLevel.alphabet() if is_bytes else []
        size = 290 if is_bytes else 48
        trainer = trainers.BpeTrainer(
            vocab_size=size, special_tokens=special, initial_alphabet=alphabet, show_progress=False
        )
        own.train_from_iterator(_CORPUS, trainer)
    if kind == "unsplit":  # as Llama's, which takes a whole text for one word
        own.pre_tokenizer = None
        own.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    own.post_processor = processors.TemplateProcessing(single="<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)])
    named = dict(zip(("bos_token", "pad_token", "eos_token", "unk_token"), special, strict=True))
    return hf.PreTrainedTokenizerFast(tokenizer_object=own, **named | options)
