"""Every public function and class names its parameters, and has an example that runs."""

import doctest
import inspect
import re
import sys

import pytest

import xilskorch
from xilskorch import augment, callbacks, datasets, explainers, models, plot, probe

PUBLIC = [
    *(getattr(xilskorch, name) for name in xilskorch.__all__),
    *explainers.EXPLAINERS.values(),
    *datasets.DATASETS.values(),
    *models.MODELS.values(),
    *augment.AUGMENTATIONS.values(),
    *(explainers.Captum, datasets.Split, models.pretrained, callbacks.OneCycle),
    *(plot.show, plot.Page, probe.Features, probe.Transformer),
]


@pytest.mark.parametrize("thing", PUBLIC, ids=lambda thing: thing.__name__)
def test_a_docstring_is_whole_and_true(thing):
    text = inspect.cleandoc(thing.__doc__)
    headings = re.findall(r"^(\S[^:\n]*)", text.partition("---\n")[2], re.MULTILINE)
    described = {name.strip(" *") for heading in headings for name in heading.split(",")}
    left_to_skorch = {"criterion", "optimizer", "train_split"} if hasattr(thing, "partial_fit") else set()
    assert set(inspect.signature(thing).parameters) - left_to_skorch <= described

    example = doctest.DocTestParser().get_doctest(text, dict(vars(sys.modules[thing.__module__])), "", None, None)
    assert example.examples
    assert doctest.DocTestRunner().run(example).failed == 0
