"""Each explainer's time per row, beside its twin's in captum where there is one."""

import warnings
from functools import partial

import baseline
import numpy as np
import torch
from captum import attr
from races import seconds
from tasks import BERT, bert
from torch import nn

from xilskorch import XILClassifier
from xilskorch import explainers as ex
from xilskorch.datasets import load_decoy_digits, load_decoy_sst2
from xilskorch.models import ViT

BASELINES = torch.rand(5, 1, 28, 28, generator=torch.Generator().manual_seed(0))
WINDOWS = torch.arange(49).view(7, 7).repeat_interleave(4, 0).repeat_interleave(4, 1)[None, None]
OPTIONS = {
    "gradient_shap": {"background": BASELINES},
    "deep_shap": {"background": BASELINES},
    "kernel_shap": {"segments": 7},
    "lime": {"segments": 7, "n_samples": 512},
    "cav": {"concept": BASELINES, "others": BASELINES.flip(0) * 2},
}
ONE_PASS, MANY_PASSES = 512, 16  # rows


def twins(net):
    """For the paper's network. Each takes inputs and their targets, with the same samples and steps as ours."""
    layer, channels = baseline.last_convolution(net), torch.arange(50).view(1, 50, 1, 1)
    flat = nn.Sequential(*net[:6], nn.Conv2d(50, 256, 4), net[8], nn.Conv2d(256, 10, 1))  # its LRP refuses Flatten
    windows = {"feature_mask": WINDOWS, "perturbations_per_eval": 16}

    def row_by_row(method):
        return lambda x, target: [
            method.attribute(row[None], target=own, n_samples=512, feature_mask=WINDOWS, perturbations_per_eval=256)
            for row, own in zip(x, target, strict=True)
        ]

    return {
        "input_gradient": lambda x, target: attr.Saliency(lambda v: net(v).log_softmax(1).sum(1)).attribute(x),
        "saliency": attr.Saliency(net).attribute,
        "input_x_gradient": attr.InputXGradient(net).attribute,
        "guided_backprop": attr.GuidedBackprop(net).attribute,
        "smoothgrad": partial(attr.NoiseTunnel(attr.Saliency(net)).attribute, nt_samples=20),
        "integrated_gradients": attr.IntegratedGradients(net).attribute,
        "layer_integrated_gradients": attr.LayerIntegratedGradients(net, layer).attribute,
        "gradient_shap": partial(attr.GradientShap(net).attribute, baselines=BASELINES, n_samples=20),
        "grad_cam": attr.LayerGradCam(net, layer).attribute,
        "ablation_cam": partial(attr.LayerFeatureAblation(net, layer).attribute, layer_mask=channels),
        "lrp": lambda x, target: attr.LRP(flat).attribute(x, target=[(own, 0, 0) for own in target.tolist()]),
        "deeplift": attr.DeepLift(net).attribute,
        "deep_shap": partial(attr.DeepLiftShap(net).attribute, baselines=BASELINES),
        "occlusion": partial(
            attr.Occlusion(net).attribute, sliding_window_shapes=(1, 4, 4), strides=4, perturbations_per_eval=16
        ),
        "input_erasure": partial(attr.FeatureAblation(lambda v: net(v).log_softmax(1)).attribute, **windows),
        "lime": row_by_row(attr.Lime(net)),
        "kernel_shap": row_by_row(attr.KernelShap(net)),
    }


def explainers():
    """Each runs on the first model that it suits. The twins get the predicted class from a pass of their own."""
    warnings.simplefilter("ignore")
    images, texts = load_decoy_digits()[0], load_decoy_sst2()[0]
    pooled = nn.Sequential(*baseline.papers_network()[:5], nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(50, 10))
    quick = partial(XILClassifier, verbose=0, random_state=0, xil=[])
    models = {
        "paper's": (quick(baseline.papers_network, max_epochs=3).fit(images.X, images.y), images.X),
        "ViT": (quick(ViT, max_epochs=3).fit(images.X, images.y), images.X),
        "BERT": (quick(bert, tokenizer=BERT, max_epochs=1).fit(texts.X[:64], texts.y[:64]), texts.X),
        "pooled CNN": (quick(pooled, max_epochs=1).fit(images.X, images.y), images.X),
    }
    stock = models["paper's"][0].module_
    theirs = twins(stock)

    def twin(name, X):
        for x in torch.from_numpy(X).split(256):
            with torch.no_grad():
                target = stock(x).argmax(1) if name != "input_gradient" else None
            theirs[name](x, target=target)

    for name, cls in ex.EXPLAINERS.items():
        explainer = cls(**OPTIONS.get(name, {}))
        n = MANY_PASSES if explainer.many_passes or name == "attention_flow" else ONE_PASS
        for model, (net, X) in models.items():
            try:
                net.explain(X[:2], explainer)
            except ValueError:
                continue
            sides = [partial(net.explain, X[:n], explainer), *[partial(twin, name, X[:n])] * (name in theirs)]
            times = np.min([[1000 * seconds(side) / n for side in sides] for _ in range(1 + 2 * (name in theirs))], 0)
            ratio = {"their ms": times[1], "ratio": times[1] / times[0]} if name in theirs else {}
            yield {"explainer": name, "model": model, "rows": n, "ms": times[0]} | ratio
            break
