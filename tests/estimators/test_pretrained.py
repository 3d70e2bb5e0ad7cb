"""What a checkpoint brings along: its labels and its precision."""

import families
import numpy as np
import pytest
import torch
from networks import quiet
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer

from xilskorch import XILClassifier, counterfactual_score
from xilskorch.models import MLP, pretrained

TEXTS, TOKENIZER = ["so bad", "the film was good"] * 4, families.tokenizer("wordpiece")


def bert_with(names):
    model = families.text_model("Bert")
    model.classifier = torch.nn.Linear(16, len(names))
    model.config.id2label = dict(enumerate(names))
    return model


def test_scikit_learn_reads_the_probabilities_of_unsorted_classes(table, tmp_path):
    X, y, masks = table
    labels = np.array(["no", "yes"])[y]
    net = quiet(MLP, classes=["yes", "no"], max_epochs=10).fit(X, labels)
    net.save(tmp_path / "net.safetensors")
    for model in (net, XILClassifier.load(tmp_path / "net.safetensors")):
        assert get_scorer("roc_auc")(model, X, labels) == 1
        assert CalibratedClassifierCV(FrozenEstimator(model)).fit(X, labels).score(X, labels) == 1
    assert counterfactual_score(net, X, labels, ~masks, scoring="roc_auc") > 0.9
    assert net.explain(X, target="yes") == pytest.approx(XILClassifier(net.module_).initialize().explain(X, target=0))
    assert net.partial_fit(X, labels, classes=net.classes_).output_classes_.tolist() == ["yes", "no"]


@pytest.mark.parametrize(
    ("names", "labels", "outputs", "names_after"),
    [
        (["Positive", "Negative"], ["negative", "positive"], ["positive", "negative"], ["positive", "negative"]),
        (["1", "0"], [0, 1], [1, 0], ["1", "0"]),
        (["1", "0"], [0.0, 1.0], [1.0, 0.0], ["1.0", "0.0"]),
        (["TRUE", "FALSE"], [False, True], [True, False], ["True", "False"]),
        (["good", "neutral", "BAD"], ["bad", "good"], ["good", "neutral", "bad"], ["good", "neutral", "bad"]),
        (["toxic", "other"], ["fine", "Toxic"], ["Toxic", "fine"], ["Toxic", "fine"]),
        (["LABEL_0", "LABEL_1"], ["spam", "ham"], ["ham", "spam"], ["ham", "spam"]),
        (["POSITIVE", "NEGATIVE"], [0, 1], [0, 1], ["POSITIVE", "NEGATIVE"]),
    ],
)
def test_a_label_map_is_matched_and_kept_true(names, labels, outputs, names_after):
    model = bert_with(names)
    net = quiet(model, tokenizer=TOKENIZER).fit(TEXTS, labels * 4)
    assert net.output_classes_.tolist() == outputs
    assert [*net.module_.config.id2label.values()] == names_after
    assert [*model.config.id2label.values()] == names


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_half_checkpoint_trains_in_float32(dtype, tmp_path):
    half = bert_with(["a", "b"]).to(dtype)
    half.save_pretrained(tmp_path)
    loaded = pretrained(str(tmp_path), 2)
    assert loaded.dtype == torch.float32
    nets = [quiet(model, tokenizer=TOKENIZER, lr=2e-5).fit(TEXTS, ["a", "b"] * 4) for model in (loaded, half)]
    assert nets[1].predict_proba(TEXTS) == pytest.approx(nets[0].predict_proba(TEXTS), abs=1e-6)
    assert half.dtype == dtype
