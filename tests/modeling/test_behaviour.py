"""What every family promises, on tiny inputs."""

import numpy as np
import paddle
import pytest
from paddle import nn

import ppcore
from ppcore.config.registry import registered
from ppcore.modeling.backbones.darknet import DarkNet
from ppcore.modeling.backbones.resnet import ResNet
from ppcore.modeling.layers import DropBlock, RepVggBlock
from ppcore.modeling.transformers.denoising import denoising_queries
from ppcore.weights.class_rows import COCO_CLASSES, keep_matching_classes
from ppcore.weights.load import arrays_of, assign
from tests.support import synthetic

SMALL = {
    "yolov3_mobilenet_v1_coco": {"MobileNet.scale": 0.25},
    "ppyolo_r50vd_dcn_coco": {"ResNet.depth": 18, "PPYOLOFPN.conv_block_num": 0},
    "ppyoloe_plus_s_coco": {"width_mult": 0.125},
    "picodet_s_coco": {"LCNet.scale": 0.25, "LCPAN.out_channels": 16},
    "rtdetr_r18vd_coco": {"HybridEncoder.depth_mult": 0.33, "RTDETRTransformer.num_decoder_layers": 2},
    "detr_r50_coco": {
        "ResNet.depth": 18,
        "DETRTransformer": {"num_encoder_layers": 1, "num_decoder_layers": 2},
    },
}
TWO_OBJECTS = ([[[8, 6, 50, 40], [40, 20, 90, 60]], []], [[0, 2], []])


def build(name, **overrides):
    paddle.seed(0)
    return ppcore.build_model(ppcore.load_config(name, {"num_classes": 3, **SMALL[name], **overrides}))


def losses_of(model, batch, epoch=0):
    tensors = synthetic.on_device(batch, epoch)
    return model.loss(model(tensors), tensors)


@pytest.fixture(scope="module", params=SMALL)
def model(request):
    return build(request.param)


@pytest.mark.parametrize("epoch", [0, 200])
def test_a_batch_with_no_objects_has_a_finite_loss_and_gradients(model, epoch):
    model.train()
    model.clear_gradients()
    losses = losses_of(model, synthetic.small_batch([[], []], [[], []]), epoch)
    losses["loss"].backward()
    assert np.isfinite([term.item() for term in losses.values()]).all()
    assert losses["loss"].item() > 0
    assert all(paddle.isfinite(p.grad).all() for p in model.parameters() if p.grad is not None)


@paddle.no_grad()
def test_padding_rows_change_nothing_whatever_they_hold(model):
    model.eval()  # no dropout and no denoising
    batch = synthetic.small_batch(*TWO_OBJECTS)
    padded = {
        **batch,
        **{key: np.concatenate([batch[key][::-1], batch[key]], axis=1) for key in batch if "gt_" in key},
    }
    padded["gt_score"][:, :2] = 0
    for epoch in (0, 200):
        expected = losses_of(model, batch, epoch)["loss"].item()
        assert losses_of(model, padded, epoch)["loss"].item() == pytest.approx(expected, rel=1e-5)


@paddle.no_grad()
def test_diverged_weights_give_a_nan_loss_and_not_a_crash(model):
    model.eval()
    tensors = synthetic.on_device(synthetic.small_batch(*TWO_OBJECTS), epoch=200)
    poison = paddle.utils.map_structure(
        lambda x: x * np.nan if isinstance(x, paddle.Tensor) and x.ndim > 2 else x, model(tensors)
    )
    assert np.isnan(model.loss(poison, tensors)["loss"].item())


@pytest.mark.parametrize("name", SMALL)
@paddle.no_grad()
def test_fine_tuning_keeps_the_predictions_for_classes_of_the_same_name(name):
    coco, tuned = build(name, num_classes=80), build(name)
    rng = np.random.default_rng(0)
    trained = {
        k: v + rng.normal(0, 0.02, v.shape) if v.size < 1e5 and "head" in k else v
        for k, v in arrays_of(coco).items()
    }
    assign(coco, trained)
    refitted, kept = keep_matching_classes(arrays_of(coco), tuned, None, ["Traffic_Light", "unicorn", "dog"])
    assert kept == ["Traffic_Light", "dog"]
    assert tuned.set_state_dict(refitted) == ([], [])

    if name.startswith("rtdetr"):  # its choice of queries depends on every class, so compare the rows
        before, after = (m.transformer.dec_score_head[1].weight.numpy() for m in (coco, tuned))
    else:
        tensors = synthetic.on_device(synthetic.small_batch(*TWO_OBJECTS))
        before, after = (m.eval() or m for m in (coco, tuned))
        before, after = (m.decode(m(tensors), tensors) for m in (before, after))
        np.testing.assert_allclose(after["boxes"], before["boxes"], rtol=1e-3, atol=1e-2)
        before, after = before["scores"].numpy(), after["scores"].numpy()
    before, after = (
        before[..., [COCO_CLASSES.index("traffic light"), COCO_CLASSES.index("dog")]],
        after[..., [0, 2]],
    )
    if name.startswith("detr"):  # a softmax keeps only ratios
        before, after = before[..., 0] / before[..., 1], after[..., 0] / after[..., 1]
    assert before.std() > 0
    np.testing.assert_allclose(after, before, rtol=1e-3, atol=1e-6)


BACKBONES = [
    {"name": "MobileNet", "scale": 0.25},
    {"name": "LCNet", "scale": 0.25},
    {"name": "CSPResNet", "width_mult": 0.125, "depth_mult": 0.1},
    "DarkNet",
    "ResNet",
]


@pytest.mark.parametrize("backbone", BACKBONES, ids=str)
@paddle.no_grad()
def test_any_backbone_works_under_any_neck(backbone):
    body = ppcore.build_model(ppcore.load_config("picodet_s_coco", {"PicoDet.backbone": backbone})).backbone
    features = body(paddle.ones([1, 3, 72, 100]))  # not multiples of the stride
    assert [feature.shape[1] for feature in features] == [shape.channels for shape in body.out_shape]
    necks = {
        "YOLOv3FPN": {},
        "PPYOLOFPN": {"conv_block_num": 0, "coord_conv": True},
        "CustomCSPPAN": {"width_mult": 0.1, "depth_mult": 0.1},
        "LCPAN": {"num_features": 4},
        "HybridEncoder": {"encoder_layer": registered["TransformerLayer"](), "depth_mult": 0.33},
    }
    for name, settings in necks.items():
        neck = registered[name](body.out_shape, **settings)
        promised = [[1, s.channels, -(-72 // s.stride), -(-100 // s.stride)] for s in neck.out_shape]
        assert [feature.shape for feature in neck(features)] == promised, name


@pytest.mark.parametrize(
    ("name", "swap"),
    [
        ("yolov3_mobilenet_v1_coco", {"YOLOv3.neck": "LCPAN"}),
        ("ppyoloe_plus_s_coco", {"YOLOv3.neck": "LCPAN"}),
        ("picodet_s_coco", {"PicoDet.neck": {"name": "CustomCSPPAN", "width_mult": 0.1}}),
        ("rtdetr_r18vd_coco", {"DETR.neck": {"name": "CustomCSPPAN", "width_mult": 0.1}}),
    ],
)
@paddle.no_grad()
def test_a_head_follows_a_neck_that_orders_its_levels_the_other_way(name, swap):
    model = build(name, **swap)
    batch = synthetic.small_batch(*TWO_OBJECTS)
    assert np.isfinite(losses_of(model, batch)["loss"].item())
    model.eval()
    assert len(synthetic.detect(model, batch)) == 2


@pytest.mark.parametrize(
    ("backbone", "frozen"),
    [
        (lambda: ResNet(18, freeze_at=0, freeze_norm=False, num_stages=2, return_idx=1), ("conv1.", "res2.")),
        (
            lambda: ResNet(18, freeze_stem_only=True, freeze_norm=False, num_stages=1, return_idx=0),
            ("conv1.",),
        ),
        (lambda: ResNet(18, freeze_at=-1, num_stages=1, return_idx=0), (".norm.",)),
        (
            lambda: DarkNet(freeze_at=0, num_stages=2, return_idx=1),
            ("conv0.", "downsample0.", "stage.0.basic"),
        ),
    ],
)
def test_a_step_changes_all_but_the_frozen_tensors(backbone, frozen):
    model = backbone()
    before = arrays_of(model)
    (feature,) = model(paddle.randn([2, 3, 32, 32]))
    (feature * paddle.randn(feature.shape)).sum().backward()
    paddle.optimizer.SGD(0.1, model.parameters()).step()
    unchanged = [name for name, array in arrays_of(model).items() if np.array_equal(array, before[name])]
    assert unchanged == [
        name for name in before if any(name.startswith(f) or (f[0] == "." and f in name) for f in frozen)
    ]


@pytest.mark.parametrize("use_alpha", [False, True])
def test_a_reparameterized_block_is_one_equal_convolution(use_alpha):
    block, x = RepVggBlock(4, "swish", use_alpha), paddle.randn([2, 4, 5, 7])
    assign(
        block,
        {name: np.random.default_rng(0).uniform(0.5, 1.5, t.shape) for name, t in block.state_dict().items()},
    )
    block.eval()
    expected = block(x)
    block.reparameterize()
    assert list(block.state_dict()) == ["conv.weight", "conv.bias"]
    np.testing.assert_allclose(block(x), expected, rtol=1e-4, atol=1e-4)


def test_dropblock_drops_about_its_share_in_patches_and_keeps_the_mean():
    paddle.seed(0)
    out = DropBlock(3, 0.8)(paddle.ones([4, 16, 40, 40])).numpy()
    dropped = out == 0
    assert dropped.mean() == pytest.approx(0.2, abs=0.02)
    assert out.mean() == pytest.approx(1, abs=1e-3)
    assert dropped[..., 1:][dropped[..., :-1]].mean() > 0.6  # the neighbour of a dropped cell mostly is too


def test_denoising_copies_are_near_or_far_and_a_quarter_relabelled():
    paddle.seed(0)
    embedding = nn.Embedding(
        100, 1, weight_attr=nn.initializer.Assign(np.arange(100.0, dtype="float32")[:, None])
    )
    box, label, real = (
        paddle.to_tensor([[[0.5, 0.5, 0.2, 0.1]]]),
        paddle.to_tensor([[7]]),
        paddle.ones([1, 1]),
    )
    queries = denoising_queries(box, label, real, embedding, 500, 3, label_noise=0.5, box_noise=0.4)
    assert (queries.content.numpy() != 7).mean() == pytest.approx(0.25, abs=0.04)
    centres, sizes = np.split(nn.functional.sigmoid(queries.box_logits[0]).numpy(), 2, axis=1)
    moved = np.abs(np.hstack([centres - sizes / 2, centres + sizes / 2]) - [0.4, 0.45, 0.6, 0.55])
    moved /= np.array([0.2, 0.1, 0.2, 0.1]) / 2 * 0.4
    assert [moved[::2].min(), moved[::2].max(), moved[1::2].min(), moved[1::2].max()] == pytest.approx(
        [0, 1, 1, 2], abs=0.01
    )
