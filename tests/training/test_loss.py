"""`XILLoss` in a loop of the user's own."""

import copy
import io
import pickle
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
import zoo
from loops import TASKS, batches, gap_closed, leaky_table, seeded_model, table_mlp, train
from networks import TwoInputs, cnn, count_hooks, noisy_cnn, weights
from steps import gradient_of, one_step
from torch import nn

from xilskorch import Feedback, FeedbackLoop, Spans, Words, XILClassifier, XILLoss

TEXTS = ["A good film by Spielberg.", "Bad", "a bad film", "New York film"]


def tensors(*arrays):
    return [torch.as_tensor(array) for array in arrays]


def test_importing_it_does_not_import_skorch():
    code = "import sys; from xilskorch import XILLoss, Words, spread_masks; sys.exit('skorch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("as_stream", [False, True])
@pytest.mark.parametrize("name", TASKS)
def test_a_plain_loop_closes_the_gap(name, as_stream):
    task = TASKS[name]
    model = seeded_model(task.make_model)
    train(XILLoss(model), batches(*task.rows(False, 0), as_stream=as_stream), epochs=10)
    assert gap_closed(model, task, epochs=10) >= 0.9


@pytest.mark.parametrize(("size", "n_marked", "epochs"), [(1, 512, 2), (32, 10, 10)], ids=["single rows", "few marks"])
def test_a_batch_that_cannot_serve_itself_draws_on_earlier_ones(size, n_marked, epochs):
    (X, y, masks), model = leaky_table(False, 0), seeded_model(table_mlp)
    masks[n_marked:] = False
    train(XILLoss(model), batches(X, y, masks, size=size), epochs)
    assert gap_closed(model, TASKS["table"], epochs=10) >= 0.9


def test_the_value_and_the_gradient_are_those_of_the_formula_and_of_the_estimator(images):
    model, (x, y, masks, rewards) = cnn().double(), tensors(*images)
    out = XILLoss(model, [("rrr", 3), ("hint", 2)], feedback_batch_size="all")(x, y, masks, rewards)
    slopes = torch.autograd.grad(model(x.requires_grad_()).log_softmax(1).sum(), x)[0]
    rrr = (slopes * masks[:, None]).square().sum() / 10
    torch.testing.assert_close(out.terms["rrr"], rrr)
    torch.testing.assert_close(out.logits, model(x))
    torch.testing.assert_close(out.loss, F.cross_entropy(model(x), y) + 3 * rrr + 2 * out.terms["hint"])
    torch.testing.assert_close(gradient_of(out.loss, model), one_step(model, [("rrr", 3), ("hint", 2)], *images)[1])


def test_it_holds_the_model_itself_and_leaves_nothing_on_it(images):
    model = noisy_cnn().double()
    criterion, before = XILLoss(model, ["rrr", "rrr_g", "ce"]), copy.deepcopy(model)
    criterion(*tensors(*images[:3]))
    assert criterion.model is model
    assert model.training
    assert count_hooks(model) == 0
    assert all(parameter.grad is None for parameter in model.parameters())
    assert [*map(id, criterion.parameters())] == [*map(id, model.parameters())]
    before(torch.as_tensor(images[0]))
    norms = [next(m for m in own.modules() if isinstance(m, nn.BatchNorm2d)) for own in (model, before)]
    assert norms[0].num_batches_tracked == norms[1].num_batches_tracked == 1


def test_a_model_in_evaluation_mode_is_still_trained(images):
    model, batch = cnn().double(), tensors(*images[:3])
    in_training = gradient_of(XILLoss(model.train(), [("rrr", 5)])(*batch).loss, model)
    torch.testing.assert_close(gradient_of(XILLoss(model.eval(), [("rrr", 5)])(*batch).loss, model), in_training)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_validation_gives_the_terms_and_changes_nothing(mode, images):
    criterion = train(XILLoss(cnn().double(), ["rrr", "ce"]), [tensors(*images[:3])]).eval()
    state = copy.deepcopy(criterion.state_dict())
    with mode():
        out = criterion(*(torch.tensor(array) for array in images[:3]))
    assert out.terms["rrr"] > 0
    assert not out.loss.requires_grad
    torch.testing.assert_close(criterion.state_dict(), state, rtol=0, atol=0)


@pytest.mark.parametrize("masks", [None, np.zeros((1, 10, 10))])
def test_a_batch_without_feedback_has_the_plain_loss_and_every_term(masks, images):
    model, (x, y) = cnn().double(), tensors(*images[:2])
    out = XILLoss(model, ["rrr", "ce"])(x, y, masks)
    assert out.terms == {"rrr": 0, "ce": 0}
    torch.testing.assert_close(out.loss, F.cross_entropy(model(x), y))


def test_forgetting_the_masks_gives_a_warning():
    with pytest.warns(UserWarning, match="No term has had feedback"):
        train(XILLoss(table_mlp()), batches(*leaky_table(False, 0)[:2], size=2))


def test_with_reward_masks_alone_the_rest_must_not_matter():
    model, (x, y, masks) = table_mlp(), tensors(*leaky_table(False, 0))
    torch.testing.assert_close(XILLoss(model)(x, y, reward_masks=~masks).loss, XILLoss(model)(x, y, masks).loss)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("xil", ["auto", ["rrr"], [("rrr_g", 1), ("cdep", 1)]], ids=str)
def test_a_step_under_autocast_is_near_the_exact_one(xil, dtype, images):
    model, (x, y, masks), found = cnn(nn.Softplus), tensors(*images[:3]), []
    for precision in (nullcontext(), torch.autocast("cpu", dtype)):
        with precision:
            out = XILLoss(model, xil)(x, y, masks)
        found.append(gradient_of(out.loss, model))
    assert out.loss.dtype == torch.float32
    assert not torch.equal(*found)
    assert F.cosine_similarity(*found, dim=0) > 0.9


def test_accumulated_gradients_are_those_of_the_whole_batch():
    model, (x, y, masks) = table_mlp().double(), tensors(*leaky_table(False, 0))
    criterion = XILLoss(model, [("rrr", 10)], feedback_batch_size="all")
    whole = gradient_of(criterion(x, y, masks).loss, model)
    for part in zip(x.chunk(4), y.chunk(4), masks.chunk(4), strict=True):
        (criterion(*part).loss / 4).backward()
    torch.testing.assert_close(torch.cat([parameter.grad.flatten() for parameter in model.parameters()]), whole)


def test_measuring_a_calibrated_lambda_leaves_accumulated_gradients_alone():
    criterion, batch = XILLoss(table_mlp(), ["rrr"]), tensors(*leaky_table(False, 0))
    criterion(*batch).loss.backward()
    before = [parameter.grad.clone() for parameter in criterion.parameters()]
    criterion(*batch)
    assert criterion.lams["rrr"] > 0
    torch.testing.assert_close([parameter.grad for parameter in criterion.parameters()], before, rtol=0, atol=0)


@pytest.mark.parametrize("xil", ["auto", ["rrr", "ce"]], ids=str)
def test_a_resumed_training_equals_an_unbroken_one(xil):
    loader = batches(*leaky_table(False, 0))

    def started():
        criterion = XILLoss(seeded_model(lambda: table_mlp(nn.BatchNorm1d)), xil)
        return criterion, torch.optim.Adam(criterion.parameters(), 0.01)

    unbroken, optimizer = started()
    train(unbroken, loader, 1, optimizer)
    checkpoint = safetensors.torch.save(unbroken.state_dict())
    torch.save(optimizer.state_dict(), moments := io.BytesIO())
    train(unbroken, loader, 1, optimizer)

    resumed, optimizer = started()
    resumed.load_state_dict(safetensors.torch.load(checkpoint))
    optimizer.load_state_dict(torch.load(io.BytesIO(moments.getvalue())))
    train(resumed, loader, 1, optimizer)
    assert torch.equal(weights(resumed.model), weights(unbroken.model))
    assert resumed.lams == unbroken.lams


def test_a_checkpoint_holds_no_rows_and_must_match_the_terms():
    criterion = train(XILLoss(table_mlp(), ["rrr"]), batches(*leaky_table(False, 0), size=4))
    assert sum(value.numel() for key, value in criterion.state_dict().items() if not key.startswith("model.")) < 16
    assert not pickle.loads(pickle.dumps(criterion))._recent.rows
    with pytest.raises(RuntimeError, match=r"(?s)Missing.*calibration.saliency.*Unexpected.*calibration.rrr"):
        XILLoss(table_mlp(), ["saliency"]).load_state_dict(criterion.state_dict())


def test_words_spans_and_arrays_mark_the_same_tokens():
    model, tokenizer, y = zoo.bert(), zoo.tokenizer(), torch.tensor([0, 1, 2, 0])
    ids = tokenizer(TEXTS, padding=True, return_tensors="pt")
    marked = ids["input_ids"] == tokenizer.convert_tokens_to_ids("bad")
    outputs = [
        XILLoss(model, [("rrr", 1)], tokenizer=tokenizer, feedback_batch_size="all")(*arguments)
        for arguments in [
            (ids, y, marked),
            (ids, y, Words("bad")),
            (TEXTS, y, Words("bad")),
            (TEXTS, y, Spans([[], [(0, 3)], [(2, 5)], []])),
            ({**ids, "labels": y, "masks": marked, "idx": torch.arange(4), "text": TEXTS},),
        ]
    ]
    assert outputs[0].terms["rrr"] > 0
    for out in outputs[1:]:
        torch.testing.assert_close(out.loss, outputs[0].loss)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("words", [Words("spielberg"), Words(["spielberg", "york"], swap=True)], ids=repr)
def test_texts_of_any_length_borrow_from_earlier_batches(words, side):
    tokenizer = zoo.tokenizer(padding_side=side)
    criterion = XILLoss(zoo.bert(), tokenizer=tokenizer)
    for texts in (TEXTS[:2], TEXTS[1:3], TEXTS[3:]):
        out = criterion(tokenizer(texts, padding=True, return_tensors="pt"), [0, 1][: len(texts)], words)
        assert out.terms["ce"] > 0


def test_a_dict_holds_the_keywords_for_forward(table):
    x, y, masks = tensors(*table)
    model, inputs = TwoInputs(), {"site": torch.arange(120) % 3, "values": x}
    out = XILLoss(model)(inputs, y, masks)
    torch.testing.assert_close(out.logits, model(**inputs))
    assert out.terms["consistency"] > 0


class Scaled(nn.Linear):
    def forward(self, x, scales, shift):
        return super().forward(x * scales) + shift


def test_keywords_without_a_row_axis_reach_forward_whole(table):
    x, y, masks = tensors(*table)
    model, inputs = Scaled(5, 2), {"x": x, "scales": torch.arange(5.0), "shift": 3}
    torch.testing.assert_close(XILLoss(model)(inputs, y, masks).logits, model(**inputs))


def test_a_feedback_file_gives_each_row_its_mask(tmp_path):
    X, y, masks = leaky_table(False, 0)
    FeedbackLoop(XILClassifier(table_mlp()), X, y, feedback=tmp_path / "marks.jsonl").obtain([3, 7], masks[:2])
    _, _, first = next(iter(batches(X, y, Feedback(tmp_path / "marks.jsonl").on(X).masks)))
    assert first.nonzero().tolist() == [[3, 4], [7, 4]]


def test_the_criterions_class_weights_weigh_the_counterexamples():
    model, (x, y, masks) = table_mlp(), tensors(*leaky_table(False, 0))
    criterion = nn.CrossEntropyLoss(torch.tensor([2.0, 0.0]))
    out = XILLoss(model, ["ce"], criterion=criterion, feedback_batch_size="all")(x[1::2], y[1::2], masks[1::2])
    assert out.terms["ce"] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": None}, "needs labels"),
        ({"y": torch.eye(2).repeat(256, 1)}, "argmax"),
        ({"y": torch.full((512,), 0.5)}, "Soft labels"),
        ({"y": torch.full((512,), -100)}, "from 0 to 1"),
        ({"y": ["cat"] * 512}, "Encode the labels"),
        ({"masks": torch.ones(512, 4)}, "masks has shape"),
        ({"masks": torch.full((1, 5), 255.0)}, "weights in"),
        ({"masks": Words("film")}, "tokenizer="),
    ],
)
def test_a_bad_batch_is_refused_with_its_cause(change, message):
    batch = dict(zip(("x", "y", "masks"), tensors(*leaky_table(False, 0)), strict=True))
    with pytest.raises(ValueError, match=message):
        XILLoss(table_mlp())(**batch | change)
