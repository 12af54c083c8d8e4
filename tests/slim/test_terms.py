"""Each loss against its formula in NumPy or SciPy, and the taps that feed them."""

import numpy as np
import paddle
import pytest
from scipy.special import expit, rel_entr, softmax

import ppcore
from ppcore.errors import UserError
from ppcore.modeling.losses.yolo import YOLOOutputs
from ppcore.slim.box_terms import DenseBoxes, MatchedBoxes, YOLOPredictions
from ppcore.slim.defaults import default_terms
from ppcore.slim.distillation import Adapter, Distillation, Teacher
from ppcore.slim.focal import FocalGlobal
from ppcore.slim.terms import ChannelWise, MeanSquare, SoftLabels
from tests.support import TINY_DETECTOR
from tests.support.slim import image_batch

MAPS = np.random.default_rng(0).normal(size=(2, 3, 4, 5, 6)).astype("float32")


def compared(term, student, teacher):
    return term.compare(paddle.to_tensor(student), paddle.to_tensor(teacher)).item()


def model(config=TINY_DETECTOR, **overrides):
    built = ppcore.build_model(ppcore.load_config(config, {"num_classes": 3, **overrides}))
    built.eval()
    return built


def test_soft_labels_are_the_divergence_at_a_temperature():
    guess, target = softmax(MAPS / 3, axis=-1)
    divergence = 9 * rel_entr(target, guess).sum(-1).mean()
    assert compared(SoftLabels(temperature=3), *MAPS) == pytest.approx(divergence, 1e-4)
    given = softmax(MAPS, axis=-1)
    assert compared(SoftLabels(temperature=3, probabilities=True), *given) == pytest.approx(divergence, 1e-4)
    entropy = -9 * (target * np.log(guess)).sum(-1).mean()
    assert compared(SoftLabels(temperature=3, loss="cross_entropy"), *MAPS) == pytest.approx(entropy, 1e-4)


def test_channel_wise_compares_each_channel_over_its_places():
    guess, target = softmax(MAPS / 2, axis=(3, 4))
    expected = 4 * rel_entr(target, guess).sum((2, 3)).mean()
    assert compared(ChannelWise(temperature=2), *MAPS) == pytest.approx(expected, 1e-4)


def test_standardised_features_may_differ_in_each_channels_scale_and_mean():
    rescaled = MAPS[0] * np.float32([1, 2, 3, 4]).reshape(4, 1, 1) + 7
    assert compared(MeanSquare(standardise=True), MAPS[0], rescaled) < 1e-6
    assert compared(MeanSquare(), *MAPS) == pytest.approx(np.square(MAPS[0] - MAPS[1]).mean(), 1e-5)


def test_the_yolo_term_averages_each_level_by_itself():
    ours, theirs = np.random.default_rng(1).normal(size=(2, 2, 15, 8)).astype("float32")
    priors = paddle.to_tensor([[0, 0, stride, 10, 10] for stride in [32] * 3 + [16] * 12], "float32")

    def outputs(rows):
        parts = (rows[..., :4], rows[..., 4], rows[..., 5:])
        return YOLOOutputs(*map(paddle.to_tensor, parts), None, priors, [])

    def entropy(logits, target):
        return np.logaddexp(0, logits) - logits * target

    soft = entropy(ours, expit(theirs))
    seen = soft[..., :2].sum(2) + abs(ours - theirs)[..., 2:4].sum(2) + soft[..., 5:].mean(2)
    rows = entropy(ours[..., 4], theirs[..., 4] > 0) + seen * expit(theirs[..., 4])
    found = YOLOPredictions().compare(outputs(ours), outputs(theirs)).item()
    assert found == pytest.approx(rows[:, :3].mean() + rows[:, 3:].mean(), 1e-5)


def test_matched_boxes_need_no_common_order_as_dense_ones_do():
    boxes = np.float32([[[0, 0, 10, 10], [20, 20, 40, 40], [50, 0, 60, 30]]])
    scores = np.float32([[[0.9, 0.1], [0.1, 0.8], [0.6, 0.2]]])

    def decoded(order, shift=0):
        found = {"boxes": boxes[:, order] + shift, "scores": scores[:, order]}
        return {key: paddle.to_tensor(value) for key, value in found.items()}

    teacher = decoded([0, 1, 2])
    assert DenseBoxes().compare(teacher, teacher).item() < 1e-5
    assert DenseBoxes().compare(decoded([2, 0, 1]), teacher).item() > 1
    assert MatchedBoxes().compare(decoded([2, 0, 1, 1]), teacher).item() < 1e-5
    assert MatchedBoxes().compare(decoded([2, 0, 1], shift=2), teacher).item() > 0.2


def test_the_focal_term_weighs_a_box_as_much_as_all_the_background():
    batch, teacher = image_batch(count=1), paddle.ones([1, 2, 4, 4])  # its box touches 4 rows and 3 columns
    loss = FocalGlobal(objects=1, background=10, attention=0, relation=0).learner(teacher)
    inside, outside = teacher.clone(), teacher.clone()
    inside[..., :3], outside[..., 3] = 2, 2
    assert [loss(x, teacher, batch).item() for x in (teacher, inside, outside)] == pytest.approx([0, 2, 20])
    objective = Distillation(model(), Teacher(model(**{"LightFPN.out_channels": 8})), [FocalGlobal()], batch)
    objective(batch)["loss"].backward()
    assert all(tensor.grad is not None for tensor in objective.helpers.parameters())


def test_an_adapter_starts_as_the_best_projection():
    student = paddle.randn([4, 3, 8, 8])
    teacher = paddle.nn.Conv2D(3, 5, 1)(student) + 2
    residual = Adapter(student, teacher)(student) - teacher
    assert residual.square().mean() < 1e-3 * teacher.var()  # its ridge shrinks the fit by a percent or two


@pytest.mark.parametrize("mutual", [False, True])
def test_a_teacher_is_untouched_unless_it_learns_too(mutual):
    student, teacher = model(), model(**{"LightFPN.out_channels": 24})
    objective = Distillation(student, Teacher(teacher), [ChannelWise()], image_batch(), mutual=mutual)
    objective.train()
    objective(image_batch())["loss_ChannelWise"].backward()
    assert teacher.training == mutual
    assert (teacher.neck.lateral[0].conv.weight.grad is not None) == mutual
    assert any(name.startswith("peer.") for name in objective.state_dict()) == mutual
    assert {tuple(p.grad.shape) for p in objective.helpers.parameters()} == {(24, 16, 1, 1), (24,)}
    assert student.neck.lateral[0].conv.weight.grad.abs().sum() > 0


def test_a_wrong_tap_is_explained():
    student, faults = (
        model(),
        {
            MeanSquare(student="nekc"): "names no layer. Did you mean neck",
            MeanSquare(student="outputs.logit"): "outputs has no layer or part logit. Its parts are logits",
            MeanSquare(student="neck.lateral"): "is never called",
            MeanSquare(student="neck.0", teacher="neck.1"): r"shapes \[2, 16, 8, 8\] and \[2, 16, 4, 4\]",
            YOLOPredictions(): "two models with YOLOv3Head",
        },
    )
    for term, message in faults.items():
        with pytest.raises(UserError, match=message):
            Distillation(student, Teacher(student), [term], image_batch())


def test_the_default_terms_follow_the_heads_and_train():
    quick, pico, yolo = model(), model("picodet_s_coco"), model("ppyolo_r18vd_coco")
    cases = [
        (quick, quick, ["DenseBoxes", "MeanSquare"]),
        (yolo, yolo, ["YOLOPredictions", "MeanSquare"]),
        (pico, pico, ["DenseBoxes", "SideDistributions", "MeanSquare"]),
        (quick, pico, ["MatchedBoxes"]),
    ]
    for student, teacher, names in cases:
        terms = default_terms(student, Teacher(teacher), batch := image_batch(count=1))
        assert [type(term).__name__ for term in terms] == names
        losses = Distillation(student, Teacher(teacher), terms, batch)(batch)
        assert all(loss.isfinite() and not loss.stop_gradient for loss in losses.values())
