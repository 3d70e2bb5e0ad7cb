"""The paper's way to train and explain: a stock network, each term by itself, and captum's and lime's defaults."""

import io
from contextlib import redirect_stderr

import numpy as np
import torch
import torch.nn.functional as F
from captum.attr import IntegratedGradients, LayerGradCam, Saliency
from lime.lime_image import LimeImageExplainer
from torch import nn
from torch.autograd import grad

from xilskorch.explainers.segments import superpixels


def papers_network() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 20, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(20, 50, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(800, 256), nn.ReLU(), nn.Linear(256, 10)),
    )


def last_convolution(net):
    return [layer for layer in net.modules() if isinstance(layer, nn.Conv2d)][-1]


def device_of(net):
    return next(net.parameters()).device


def input_gradient(x, logits):
    return grad(logits.log_softmax(1).sum(), x, create_graph=True)[0]


def scaled_cam(net, x, target):
    cam = LayerGradCam(net, last_convolution(net)).attribute(x, target)
    low, high = cam.amin((1, 2, 3), keepdim=True), cam.amax((1, 2, 3), keepdim=True)
    return (cam - low) / (high - low + 1e-6)


def rrr(net, x, y, logits, masks, rewards):
    return (masks * input_gradient(x, logits)).square().sum() / len(x)


def rrr_g(net, x, y, logits, masks, rewards):
    cam = scaled_cam(net, x, logits.argmax(1))
    return (F.adaptive_avg_pool2d(masks, cam.shape[2:]) * cam).square().sum() / len(x)


def rbr(net, x, y, logits, masks, rewards):
    slopes = grad(F.cross_entropy(logits, y, reduction="sum"), [*net.parameters()], create_graph=True)
    (influence,) = grad(sum(slope.sum() for slope in slopes), x, create_graph=True)
    return (masks * influence * input_gradient(x, logits)).square().sum() / len(x)


def hint(net, x, y, logits, masks, rewards):
    return F.mse_loss(F.interpolate(scaled_cam(net, x, y), x.shape[2:]), rewards)


def cdep(net, x, y, logits, masks, rewards):
    """For an `nn.Sequential` of the layers that the paper's network has."""
    beta, gamma = masks * x, (1 - masks) * x
    for layer in net:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            bias = layer.bias.view(-1, *[1] * (x.ndim - 2 if isinstance(layer, nn.Conv2d) else 0))
            beta, gamma = layer(beta) - bias, layer(gamma) - bias
            share = (beta.abs() + 1e-12) / (beta.abs() + gamma.abs() + 2e-12)
            beta, gamma = beta + share * bias, gamma + (1 - share) * bias
        elif isinstance(layer, nn.MaxPool2d):
            _, winners = F.max_pool2d_with_indices(beta + gamma, layer.kernel_size)
            beta, gamma = (part.flatten(2).gather(2, winners.flatten(2)).view_as(winners) for part in (beta, gamma))
        else:
            beta, whole = layer(beta), layer(beta + gamma)
            gamma = whole - beta
    return torch.sigmoid(beta - gamma).mean()


TERMS = {term.__name__: term for term in (rrr, rrr_g, rbr, hint, cdep)}


def train(net, xil, X, y, masks, rewards, batch_size):
    """One epoch. `xil` lists (name, λ) pairs."""
    optimizer = torch.optim.Adam(net.parameters(), 1e-3)
    data, device = [*map(torch.from_numpy, (X, y, masks, rewards))], device_of(net)
    for rows in torch.randperm(len(y)).split(batch_size):
        x, labels, *feedback = (part[rows].to(device) for part in data[: 4 if xil else 2])
        logits = net(x.requires_grad_(bool(xil)))
        loss = F.cross_entropy(logits, labels)
        for name, lam in xil:
            loss = loss + lam * TERMS[name](net, x, labels, logits, *(part.float() for part in feedback))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def lime(net, x):
    def answer(images):
        with torch.no_grad():
            return net(torch.from_numpy(images[:, None, :, :, 0]).to(x.device)).softmax(1).cpu().numpy()

    def segment(image):
        return superpixels(image.astype(float) / image.max())

    options = {"top_labels": 1, "hide_color": 0, "num_samples": 2000, "segmentation_fn": segment}
    with redirect_stderr(io.StringIO()):  # its progress bar
        result = LimeImageExplainer(random_state=0).explain_instance(x[0].cpu().numpy(), answer, **options)
    weights = dict(result.local_exp[result.top_labels[0]])
    return torch.from_numpy(np.vectorize(weights.get)(result.segments))[None]


def explain(net, X, name):
    """Maps `(N, 1, H, W)` for the predicted class, in batches of 256."""

    def maps(x):
        if name == "lime":
            return torch.stack([lime(net, row) for row in x])
        if name == "input_gradient":
            return Saliency(lambda x: net(x).log_softmax(1).sum(1)).attribute(x.requires_grad_(), abs=False)
        with torch.no_grad():
            target = net(x).argmax(1)
        if name == "integrated_gradients":
            return IntegratedGradients(net).attribute(x, target=target)
        cam = LayerGradCam(net, last_convolution(net)).attribute(x, target, relu_attributions=True)
        return LayerGradCam.interpolate(cam, x.shape[2:])

    return torch.cat([maps(x.to(device_of(net))).detach().cpu() for x in torch.from_numpy(X).split(256)])
