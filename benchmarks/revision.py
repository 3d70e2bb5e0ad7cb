"""Revising a trained, confounded DecoyFMNIST network with ten annotated rows, drawn at random."""

import numpy as np
from common import arguments, report
from scipy.ndimage import binary_dilation
from tasks import TASKS

from xilskorch import XILClassifier, reliance_score
from xilskorch.methods import METHODS
from xilskorch.models import ConvNet

BARE = [name for name in METHODS if name != "robust_vit"]
BARE += ["grad_cam", "saliency", "input_x_gradient", "integrated_gradients"]
# The other trainable explainers that suit a CNN. Those with many passes per row get fewer steps.
CATALOGUE = [
    *("contrastive_gradient_norm", "contrastive_input_x_gradient", "gradient_shap", "grad_cam_plus_plus", "full_grad"),
    *("guided_backprop", "deeplift", "deep_shap", "lrp", "clrp", "sglrp", "smoothgrad", "layer_integrated_gradients"),
    *("score_cam", "ablation_cam", "occlusion", "input_erasure", "rise", "kernel_shap"),
]
STEPS = dict.fromkeys(["integrated_gradients", *CATALOGUE[11:]], 15) | {"rise": 5, "kernel_shap": 5}

options, records = arguments(__doc__, ["auto", "bare", "catalogue"]), []
for seed in options.seeds:
    data = TASKS["a255"].data(seed)
    (X, y, all_masks), valid = data["train"], data["valid"]
    cheat = XILClassifier(ConvNet, max_epochs=3, batch_size=256, random_state=seed, verbose=0).fit(X, y)
    annotated = (np.arange(len(y)) < 10)[:, None, None, None]  # the rows are in random order
    masks, rewards = all_masks & annotated, (X > 1) & ~all_masks & annotated
    print(f"seed {seed}: the ten masks cover {masks.any(0).sum() // 16} of the 4 corners", flush=True)

    def record(setting, net, seed=seed, data=data, valid=valid):
        accuracy, reliance = net.score(*data[options.judged_on][:2]), reliance_score(net, valid.X, valid.masks)
        records.append({"setting": setting, "seed": seed, "accuracy": accuracy, "reliance": reliance})
        print(f"  {setting}: {accuracy:.1%}", flush=True)

    def revision(cheat=cheat, seed=seed, **params):
        return XILClassifier(cheat.module_, batch_size=256, random_state=seed, verbose=0, **params)

    record("before", cheat)
    if "auto" in options.parts:
        net = revision(max_epochs=3).fit(X, y, masks)
        record("auto, 3 epochs", net)
        record("auto, 6 epochs", net.partial_fit(X, y, masks=masks))
        wide = binary_dilation(masks, np.ones((1, 1, 5, 5), bool))
        record("auto, 3 epochs, masks two pixels too wide", revision(max_epochs=3).fit(X, y, wide))
    if "bare" in options.parts:
        record("no term, 75 steps", revision(xil=[], max_epochs=1).fit(X[: 256 * 75], y[: 256 * 75]))
    for name in BARE * ("bare" in options.parts) + CATALOGUE * ("catalogue" in options.parts):
        rows = slice(256 * STEPS.get(name, 75))
        net = revision(xil=[name], max_epochs=1).fit(X[rows], y[rows], masks[rows], rewards[rows])
        record(f"{name}, {rows.stop // 256} steps", net)
report(records, "setting")
