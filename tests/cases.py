"""Each explainer with each kind of model that it suits."""

import numpy as np
import zoo

from xilskorch.explainers import EXPLAINERS

MODELS = {
    "cnn": (zoo.pooled_cnn, zoo.pictures, (4, 12, 12)),
    "mlp": (zoo.relu_mlp, zoo.columns, (4, 6)),
    "bert": (zoo.bert, zoo.sentences, (4, 7)),
    "vit": (zoo.vit, zoo.pictures, (4, 12, 12)),
}
_ONLY = {
    "cnn bert vit": "grad_cam grad_cam_plus_plus eigen_cam eigen_grad_cam score_cam ablation_cam "
    "layer_integrated_gradients",
    "bert vit": "raw_attention attention_rollout attention_flow tmme grad_sas attention_grad_cam cat attcat agrad "
    "repagrad tam bt_head bt_token alti partial_lrp lrp_rollout",
    "vit": "alti_logit contrastive_alti_logit tis",
    "cnn vit": "vit_cx",
    "cnn mlp": "rap",
    "cnn": "cam agf",
    "bert": "discretized_integrated_gradients",
}
SUITS = dict.fromkeys(EXPLAINERS, " ".join(MODELS)) | {
    n: kinds for kinds, names in _ONLY.items() for n in names.split()
}
PAIRS = [(name, kind) for name in EXPLAINERS for kind in SUITS[name].split()]
TRAINABLE = [(name, kind) for name, kind in PAIRS if EXPLAINERS[name].trainable]


def case(name, kind):
    make, data, shape = MODELS[kind]
    explainer = zoo.quick(name, X := data(), **{"layer": "1"} if (name, kind) == ("cav", "mlp") else {})
    masks = np.zeros(shape, bool)
    masks[..., 1 : shape[-1] // 2] = True
    return make(), X, explainer, masks
