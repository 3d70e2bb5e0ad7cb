"""Peak memory while 20,000 JPEG photos of 224×224 with 200 masks are loaded, scanned, audited and revised once."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data
from tasks import quietly_pretrained

from xilskorch import FeedbackLoop, XILClassifier, audit, load_data, scan
from xilskorch.models import ConvNet

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--photos", type=int, default=20_000)
parser.add_argument("--pretrained", help="a Hugging Face model in place of a ConvNet, such as microsoft/resnet-18")
parser.add_argument("--batch-size", type=int, default=16, help="by default that of a spec")
parser.add_argument("--explainers", nargs="*", help="by default those of audit")
options, start = parser.parse_args(), time.perf_counter()


def passed(stage):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{stage}: {time.perf_counter() - start:.0f} s so far, at most {peak:.2f} GB", flush=True)


def write_photos(folder):
    """Details of two pictures, with a square in a corner whose colour gives the class."""
    rng, pictures, mask = np.random.default_rng(0), [data.astronaut(), data.coffee()], np.zeros((224, 224), bool)
    mask[:32, :32] = True
    for name in ("photos/0", "photos/1", "masks"):
        (folder / name).mkdir(parents=True)
    for number in range(options.photos):
        label, (top, left) = number % 2, rng.integers([176, 288])
        photo = pictures[label][top : top + 224, left : left + 224].copy()
        photo[mask] = [255 * label, rng.integers(256), 255 - 255 * label]
        Image.fromarray(photo).save(folder / f"photos/{label}/{number}.jpg")
        if number < 200:
            Image.fromarray(mask).save(folder / f"masks/{number}.png")
    (folder / "spec.yaml").write_text("data: {images: photos, masks: masks}\nmodel: conv_net")


with tempfile.TemporaryDirectory() as folder:
    write_photos(Path(folder))
    start = time.perf_counter()
    train, test = load_data(Path(folder, "spec.yaml"))
    passed("loaded")
    module = quietly_pretrained(options.pretrained, 2) if options.pretrained else ConvNet(channels=(8, 16), hidden=64)
    net = XILClassifier(module, max_epochs=1, batch_size=options.batch_size, verbose=0, random_state=0).fit(
        train.X[:320], train.y[:320]
    )
    began = time.perf_counter()
    suspects = scan(net, train.X, train.y)
    print(suspects[:3], f"\nThe scan took {time.perf_counter() - began:.0f} s")
    passed("scanned")
    print(audit(net, train.X, train.y, train.masks, explainers=options.explainers, wr_rows=4).round(3))
    passed("audited")
    loop = FeedbackLoop(net, train.with_masks, train.y)
    loop.select()
    print(audit(loop.revise().net, test.X, test.y, test.masks, explainers=[]).round(3))
    passed("revised")
