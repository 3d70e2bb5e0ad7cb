import numpy as np
import pytest
import torch
from networks import cnn, quiet, weights

from xilskorch import Method
from xilskorch.augment import Crop, Flip
from xilskorch.models import ConvNet


@pytest.mark.parametrize("step", [Flip(), Flip(vertical=True), Crop(), Crop(3)])
def test_a_step_moves_the_masks_with_the_pixels(step):
    x = torch.rand(40, 3, 9, 12)
    moved, masks = step(x, (x[:, :1] > 0.5).float())
    assert moved.shape == x.shape
    assert not torch.equal(moved, x)
    assert torch.equal(masks, (moved[:, :1] > 0.5).float())


def test_flip_mirrors_and_crop_cuts_from_the_padded_image():
    x = torch.rand(200, 1, 5, 6)
    flipped = Flip()(x, x)[0]
    mirrored = (flipped == x.flip(3)).flatten(1).all(1)
    assert (mirrored | (flipped == x).flatten(1).all(1)).all()
    assert 70 < mirrored.sum() < 130
    windows = torch.nn.functional.pad(x, [1] * 4, "replicate").unfold(2, 5, 1).unfold(3, 6, 1)[:, 0].flatten(1, 2)
    matches = (windows == Crop(1)(x, x)[0]).flatten(2).all(2)
    assert matches.any(1).all()
    assert matches.any(0).all()


@pytest.mark.parametrize("feedback_batch_size", ["auto", "all", 5])
def test_terms_see_augmented_rows_with_both_kinds_of_masks_in_place(feedback_batch_size, images):
    X, y, *_ = images
    steps = []

    class Watch(Method):
        def __call__(self, probe, masks):
            x = probe.inputs.detach()
            assert torch.equal(masks > 0, x[:, :1] > 0)
            assert torch.equal(probe.batch.reward_masks > 0, x[:, 1:] > 0)
            steps.extend([not np.isin(x[:, 0, 0, 0], X[:, 0, 0, 0]).all()] * probe.create_graph)
            return probe.loss

    net = quiet(cnn().double(), xil=[Watch()], augment=["crop", "flip"], feedback_batch_size=feedback_batch_size)
    net.fit(X, y, X[:, 0] > 0, X[:, 1] > 0)
    assert any(steps)


def test_only_training_batches_are_augmented_and_the_seed_holds(images):
    X, y, masks, _ = images
    seen = []

    def noisy(x, masks):
        seen.append(len(x))
        return x + torch.randn_like(x), masks

    nets = [quiet(cnn, xil=[], augment=noisy, max_epochs=1).fit(X, y, given) for given in (masks, None)]
    nets[0].predict(X), nets[0].explain(X)
    assert seen == [12, 12]
    assert torch.equal(*map(weights, nets))
    assert not torch.equal(weights(nets[0]), weights(quiet(cnn, xil=[], max_epochs=1).fit(X, y)))


@pytest.mark.parametrize("wide", [False, True])
def test_a_crop_may_change_the_size(wide, images):
    X, y, masks, _ = images
    module = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    net = quiet(module, augment=lambda x, masks: (x[..., 2:, :7], masks[..., 2:, :7]))
    assert net.fit(X, y, masks if wide else masks & (np.arange(10) < 2)).history[-1, "consistency"] > 0


def test_the_shortcut_goes_under_augmentation(digits):
    train, test = digits
    net = quiet(ConvNet, augment="crop", max_epochs=10).fit(train.X, train.y, train.masks)
    assert net.score(test.X, test.y) > 0.9


@pytest.mark.parametrize(
    ("augment", "message"),
    [
        ("flop", "Did you mean 'flip'"),
        (Flip, "must be a callable"),
        (lambda x, masks: x, "must return the pair"),
        (lambda x, masks: (x[..., 1:], masks), "crop or resize the masks"),
    ],
)
def test_a_bad_augment_is_named(augment, message, images):
    with pytest.raises((TypeError, ValueError), match=message):
        quiet(cnn(), augment=augment).fit(*images[:3])
