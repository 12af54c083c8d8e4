"""Every head's loss under mixed precision, whose rounding is emulated."""

from functools import partial

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest

import ppcore
from ppcore.engine.objective import Supervised
from ppcore.kernels.capabilities import Device
from ppcore.modeling.model import Model
from tests.modeling.paddledet import families, pyramids
from tests.support import metric_lines, synthetic
from tests.support.counting import operators_of
from tests.support.half import WHITE, half_precision
from tests.support.stored import STORED, STORED_QUICK

QUICK = {"Detector.backbone": "MobileNetV4", "LightFPN.out_channels": 16, "Detector.freeze_norm": False}
TWO_LAYERS = {"num_encoder_layers": 1, "num_decoder_layers": 2}
DETECTORS = {
    "quick": QUICK,
    "quick_seg": QUICK,
    "quick_obb": QUICK,
    "quick_pose": QUICK | {"num_keypoints": 2},
    "yolov3_mobilenet_v1_coco": {"MobileNet.scale": 0.25},
    "ppyolo_r18vd_coco": {},
    "ppyoloe_plus_s_coco": {"width_mult": 0.125},
    "picodet_s_coco": {"LCNet.scale": 0.25, "LCPAN.out_channels": 16},
    "rtdetr_r18vd_coco": {
        "HybridEncoder.depth_mult": 0.33,
        "RTDETRTransformer": {"num_decoder_layers": 2, "num_queries": 20, "num_denoising": 8},
    },
    "detr_r50_coco": {"ResNet.depth": 18, "DETRTransformer": TWO_LAYERS},
}
SMALL_SAR = {"MobileNetV1Enhance.scale": 0.125, "SARHead": {"enc_dim": 16, "d_k": 16}, "max_text_length": 5}
TRAINED = {
    **{
        name: (STORED_QUICK, "data/bars", {})
        for name in ("quick_seg", "quick_obb", "quick_pose", "distilled")
    },
    **{name: (STORED_QUICK, "data/classes", {}) for name in ("quick_cls", "quick_cls_n")},
    **{name: (STORED, "data/texts.tsv", {}) for name in ("bert_finetune", "bert_mlm")},
    "housing": (STORED, "data/table.csv", {}),
    "crnn": (STORED, "data/lines", {}),
    "ppocr_v3": (STORED, "data/lines", SMALL_SAR),  # from its initial weights
}


def objects():
    batch = synthetic.small_batch([[[8, 6, 50, 40], [40, 20, 90, 60]], []], [[0, 2], []])
    corners = batch["gt_bbox"][..., [0, 1, 2, 1, 2, 3, 0, 3]].reshape(2, 2, 4, 2)
    points = np.concatenate([corners[:, :, :2] + 3, 2 * batch["gt_score"][..., None, None].repeat(2, 2)], 3)
    masks = np.random.default_rng(0).integers(256, size=(2, 2, 28, 28), dtype=np.uint8)
    return synthetic.on_device(
        batch | {"gt_corners": corners, "gt_keypoints": points, "gt_mask_crops": masks}
    )


def build(name):
    return ppcore.build_model(ppcore.load_config(name, {"num_classes": 3, **DETECTORS[name]}))


def step(model, batch):
    """The loss terms, and all gradients in one row."""
    with paddle.amp.auto_cast(True):
        terms = Supervised(model)(batch)
    terms["loss"].backward()
    gradients = [weight.grad.numpy().ravel() for weight in model.parameters() if weight.grad is not None]
    return {name: term.item() for name, term in terms.items()}, np.concatenate(gradients)


class Loss(Model):
    """A model's loss alone, of given outputs."""

    def __init__(self, outputs, loss):
        super().__init__()
        self.forward, self.loss = lambda batch: outputs, loss


def test_the_emulation_rounds_where_a_card_would():
    x = paddle.full([1, 1], 300.0)
    with half_precision(), paddle.amp.auto_cast(True):
        product = x @ paddle.full([1, 1], 1.0001)
        assert product.item() == 300
        assert np.isinf((product * product).item())
        assert [(product * x).item(), product.square().item()] == [90000, 90000]
        assert (product.astype("float32") * product).item() == 90000
        assert F.sigmoid(product / 30).item() == 1
        with paddle.amp.auto_cast(False):
            assert (x @ x).item() == 90000


def check_step(model, batch):
    seen, found = [], []
    model.register_forward_post_hook(lambda layer, inputs, outputs: seen.append(outputs))
    with half_precision() as emulation:
        operators = operators_of(lambda: found.extend(step(model, batch)))
    assert len(emulation.white_calls) == sum(operators[each] for each in WHITE) - in_loss(
        model, seen[0], batch
    )
    terms, gradients = found
    with paddle.no_grad():
        exact = {key: term.item() for key, term in model.loss(seen[0], batch).items()}
    assert terms == pytest.approx(exact, rel=1e-5)
    assert np.isfinite(gradients).all()


def in_loss(model, outputs, batch):
    """The operators of the white list that the loss runs, in float32."""
    operators = operators_of(lambda: model.loss(outputs, batch))
    return sum(operators[each] for each in WHITE)


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detectors_loss_is_exact_for_its_outputs_and_its_gradients_are_finite(name):
    check_step(build(name), objects())


@pytest.mark.parametrize(
    "name", ["ppyoloe_tiny_relu", "ppyoloe_seg", "ppyoloe_r", "picodet_shufflenet", "yolox_s"]
)
def test_so_are_those_of_the_heads_with_no_shipped_config(shared, name):
    case = families.CASES[name]
    config = ppcore.load_config(shared / "upstream-configs" / case.path, case.overrides | {"num_classes": 3})
    masks = paddle.randint(0, 2, [2, 2, 16, 24]).astype("uint8")
    check_step(ppcore.build_model(config), objects() | {"gt_segm": masks, "epoch": 200})


@pytest.mark.parametrize("name", ["faster", "cascade_mask_gn", "retina", "fcos", "gflv2", "ssdlite"])
def test_so_are_those_of_the_two_stage_and_anchor_heads(shared, name):
    case = pyramids.CASES[name]
    narrow = {"MobileNet.scale": 0.25} if name == "ssdlite" else {"ResNet.ch_in": 8}
    overrides = case.overrides | narrow | {"num_classes": 3}
    config = ppcore.load_config(shared / "upstream-configs" / case.path, overrides)
    check_step(ppcore.build_model(config), objects())


@pytest.mark.parametrize("name", TRAINED)
def test_a_trained_model_has_nearly_its_losses_under_amp(name, tmp_path, monkeypatch):
    release, data, own = TRAINED[name]
    monkeypatch.chdir(release)  # a distillation's teacher is named from there
    monkeypatch.setattr(Device, "has_half_precision", True)
    folder = release / "runs" / name
    settings = {"max_iters": 2, "log_iter": 1, "save_dir": tmp_path, "fast_kernels": False, **own}
    settings |= {"TrainReader.batch_size": 4, "LearningRate.base_lr": 1e-5}
    if folder.exists():
        settings["pretrain_weights"] = str(folder / "model_final.pdparams")
    train = partial(
        ppcore.train, folder / "config.yml" if folder.exists() else name, release / data, evaluate=False
    )
    exact = metric_lines(train(settings, name="float").folder)
    with half_precision() as emulation:
        rounded = metric_lines(train(settings | {"amp": True}, name="half").folder)
    assert emulation.white_calls
    assert [line["loss"] for line in rounded] == pytest.approx([line["loss"] for line in exact], rel=0.05)


@pytest.mark.parametrize("depth", [12, 18])
def test_a_keypoints_peak_may_lie_far_under_the_images_highest(depth):
    model, batch = build("quick_pose"), objects()
    maps = np.full((2, 2, 40, 40), -depth - 6, np.float32)
    maps[:, :, 1, 1], maps[:, :, 39, 39] = -depth, 0
    outputs = model(batch)
    heat = paddle.create_parameter(maps.shape, "float32")
    heat.set_value(maps)
    alone = Loss(outputs._replace(shapes=outputs.shapes._replace(maps=heat)), model.loss)
    with paddle.no_grad():
        exact = model.loss(alone(batch), batch)["loss_heat"].item()
    with half_precision(), paddle.amp.auto_cast(True):
        ours, under_autocast = Supervised(alone)(batch), model.loss(alone(batch), batch)
    assert ours["loss_heat"].item() == pytest.approx(exact, rel=1e-5)
    assert np.isfinite(paddle.grad(1024 * ours["loss_heat"], heat)[0].numpy()).all()
    assert not np.isfinite(paddle.grad(1024 * under_autocast["loss_heat"], heat)[0].numpy()).all()
