"""Imported weights against PyTorch's recorded outputs (see pytorch/record.py)."""

import pickle
import random
import zipfile
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle import nn

import ppcore
from ppcore.cli.main import main
from ppcore.errors import UserError
from ppcore.modeling.backbones.inverted import EfficientNetLite, MobileNetV4
from ppcore.modeling.backbones.resnet import ResNet
from ppcore.weights.class_rows import COCO_CATEGORY_IDS
from ppcore.weights.fetch import fetch
from ppcore.weights.files import read_weights
from ppcore.weights.load import load_leniently, load_strictly
from ppcore.weights.torch_files import read_torch
from ppcore.weights.torch_import import match_by_name, match_by_order
from ppcore.weights.torch_names import apply_rules, built_in_maps

RECORDED = Path(__file__).parent / "pytorch"
EXPECTED = dict(np.load(RECORDED / "expected.npz"))


def images(*shape):
    return paddle.to_tensor(np.random.RandomState(0).uniform(-2, 2, shape).astype(np.float32))


@ppcore.register
class SmallPortedNet(nn.Layer):
    def __init__(self, width: int = 8):
        super().__init__()
        self.embed = nn.Embedding(width, width)
        self.mix = nn.Linear(width, width)
        self.act = nn.PReLU(width)
        self.norm = nn.BatchNorm1D(width)
        self.memory = nn.LSTM(width, width, num_layers=2, direction="bidirect")
        self.narrow = nn.Linear(2 * width, width)
        self.attend = nn.MultiHeadAttention(width, 2)
        self.last = nn.LayerNorm(width)

    def forward(self, ids):
        x = self.norm(self.act(self.mix(self.embed(ids)).transpose([0, 2, 1]))).transpose([0, 2, 1])
        x = self.narrow(self.memory(x)[0])
        return self.last(self.attend(x) + x)


def assert_equals_pytorch(tensors):
    model = SmallPortedNet()
    assert model.set_state_dict(tensors) == ([], [])
    model.eval()
    np.testing.assert_allclose(model(paddle.to_tensor(EXPECTED["small_ids"])), EXPECTED["small"], atol=1e-5)


@pytest.fixture
def convert(tmp_path, capsys):
    config = tmp_path / "net.yml"
    config.write_text("architecture: SmallPortedNet\n")

    def call(source, *flags):
        status = main(["convert", str(source), "-c", str(config), "--output", str(tmp_path / "net"), *flags])
        return status, "".join(capsys.readouterr()), tmp_path / "net.pdparams"

    return call


@pytest.mark.parametrize("file", ["small.pth", "small.safetensors", "small_old_checkpoint.bin"])
def test_a_users_network_converts_by_name_with_every_tensor_reported(convert, file):
    status, printed, output = convert(RECORDED / file)
    assert status == 0
    assert_equals_pytorch(paddle.load(str(output)))
    assert [name for name in read_torch(RECORDED / file) if name not in printed] == []
    assert "act.weight -> act._weight" in printed
    assert "mix.weight (transposed)" in printed
    assert "embed.weight (transposed)" not in printed


def test_other_names_match_by_order_or_by_rules():
    original = read_torch(RECORDED / "small.pth")
    layers = list(dict.fromkeys(name.partition(".")[0] for name in original))
    renamed = {f"{layers.index(n.partition('.')[0])}.{n.partition('.')[2]}": t for n, t in original.items()}
    assert match_by_name(renamed, SmallPortedNet()).mapped == []
    assert_equals_pytorch(match_by_order(renamed, SmallPortedNet()).tensors)
    rules = [(rf"^{index}\.", f"{layer}.") for index, layer in enumerate(layers)]
    assert_equals_pytorch(match_by_name(renamed, SmallPortedNet(), rules).tensors)


def test_layers_out_of_order_are_refused():
    tensors = read_torch(RECORDED / "small.pth")
    del tensors["embed.weight"]
    with pytest.raises(UserError, match=r"'mix\.'.*'embed\.'"):
        match_by_order(tensors, SmallPortedNet())


@pytest.mark.parametrize(
    ("file", "flags", "message"),
    [
        ("whole_model.pth", [], "state_dict()"),
        ("small.safetensors", ["--by_order"], "does not keep the layers' order"),
        ("small.pth", ["--rename", "^typo=mix"], "^typo matches no tensor"),
        ("small.pth", ["--rename", "^narrow=mix"], "rename both mix.weight and narrow.weight"),
        ("small.pth", ["-o", "SmallPortedNet.width=4"], "no tensor fits"),
        ("small.pth", ["-o", "SmallPortedNet.widht=4"], "Did you mean width?"),
        ("record.py", [], "is not a PyTorch"),
    ],
)
def test_faults_are_explained_and_write_nothing(convert, file, flags, message):
    status, printed, output = convert(RECORDED / file, *flags)
    assert (status, output.exists()) == (2, False)
    assert message in printed


def test_a_partial_match_says_what_is_left_on_both_sides(convert):
    status, printed, _ = convert(RECORDED / "small.pth", "--rename", r"^last\.=gone.")
    assert status == 0
    assert "2 in the file, with no place in the model; 2 in the model, with no source" in printed
    assert "pretrain_weights" in printed


@pytest.mark.parametrize("file", ["layouts.pth", "layouts.safetensors"])
def test_half_precision_and_views_read_exactly(file):
    tensors, grid = read_torch(RECORDED / file), np.arange(24.0).reshape(4, 6)
    for name, expected in {
        "half": grid,
        "brain": grid,
        "view": grid.T[1::2, 1:],
        "scalar": grid[2, 3],
    }.items():
        assert np.array_equal(tensors[name], expected), name


def test_nothing_in_a_file_is_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with zipfile.ZipFile(tmp_path / "bad.pth", "w") as archive:
        archive.writestr("bad/data.pkl", pickle.dumps({"weight": Touch()}))
    with pytest.raises(UserError, match="Nothing in it was run"):
        read_torch(tmp_path / "bad.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("file", ["small.pth", "small.safetensors", "small_old_checkpoint.bin"])
def test_a_file_cut_short_is_refused(tmp_path, file):
    raw = (RECORDED / file).read_bytes()
    for length in random.Random(0).sample(range(len(raw) - 8), 40):
        (tmp_path / file).write_bytes(raw[:length])
        with pytest.raises(UserError, match=file):
            read_torch(tmp_path / file)


@pytest.mark.parametrize(
    ("repository", "depth"),
    [("timm/resnet18.a1_in1k", 18), ("timm/resnet50.a1_in1k", 50), ("microsoft/resnet-50", 50)],
)
def test_published_resnets_give_pytorchs_features(repository, depth):
    model = nn.Sequential(("backbone", ResNet(depth)))
    found = load_leniently(model, read_weights(fetch(f"hf://{repository}")))
    assert found.missing == []
    assert len(found.unused) == 2  # the classifier
    features = np.concatenate([stage.numpy().ravel()[::101] for stage in model(images(1, 3, 96, 128))])
    error = np.abs(features - EXPECTED[repository.replace("/", "_")]).max()
    assert error < 1e-4


@pytest.mark.parametrize(
    ("name", "network"),
    [
        ("efficientnet_lite0.ra_in1k", EfficientNetLite),
        ("mobilenetv4_conv_small.e2400_r224_in1k", MobileNetV4),
    ],
)
def test_published_inverted_networks_give_timms_features(name, network):
    model = network()
    assert not load_leniently(model, read_weights(fetch(f"hf://timm/{name}"))).missing
    model.eval()
    features = np.concatenate([stage.numpy().ravel()[::101] for stage in model(images(1, 3, 96, 128))])
    np.testing.assert_allclose(features, EXPECTED[f"timm_{name}"], atol=1e-4 * np.abs(features).max())


def test_a_shortened_backbone_is_filled_and_the_files_classifier_goes_nowhere():
    gate = nn.Sequential(("fc", nn.Linear(1000, 512)))  # the shape of the file's, before it is transposed
    model = nn.Sequential(("backbone", ResNet(18, num_stages=2, return_idx=1)), ("gate", gate))
    found = load_leniently(model, read_weights(fetch("hf://timm/resnet18.a1_in1k")))
    assert (found.missing, found.misshapen) == (["gate.fc.weight", "gate.fc.bias"], [])


def test_a_long_resnet_gets_caffes_block_names():
    names = [f"layer3.{block}.conv2.weight" for block in range(23)]
    found = match_by_name(
        {name: np.zeros((4, 4, 3, 3)) for name in names},
        ResNet(101, base_width=1, num_stages=3, return_idx=2),
    )
    assert found.unused == []
    assert "layer3.22.conv2.weight -> res4.res4b22.branch2b.conv.weight" in found.mapped


@paddle.no_grad()
def test_published_detr_gives_transformers_outputs_on_a_padded_batch():
    config = ppcore.load_config("detr_r50_coco")
    model = ppcore.build_model(config)
    load_strictly(model, read_weights(fetch(config["weights"])))
    model.eval()
    image = images(2, 3, 160, 200).numpy()
    image[1, :, 100:], image[1, :, :, 130:] = 0, 0
    batch = {"image": paddle.to_tensor(image), "im_shape": paddle.to_tensor([[160.0, 200], [100, 130]])}
    boxes, logits, *_ = model(batch).found
    np.testing.assert_allclose(boxes[0], EXPECTED["detr_boxes"], atol=1e-3)
    np.testing.assert_allclose(
        logits[0, :, :20], EXPECTED["detr_logits"][..., [*COCO_CATEGORY_IDS, 91]], atol=5e-3
    )


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("conv1.0.weight", "conv1.conv1_1.conv.weight"),
        ("conv1.4.bias", "conv1.conv1_2.norm.bias"),
        ("conv1.6.weight", "conv1.conv1_3.conv.weight"),
        ("bn1.running_var", "conv1.conv1_3.norm.running_var"),
        ("layer1.0.downsample.1.weight", "res2.res2a.short.conv.weight"),
        ("layer1.0.downsample.2.weight", "res2.res2a.short.norm.weight"),
        ("layer2.0.downsample.1.weight", "res3.res3a.short.conv.conv.weight"),
        ("layer2.0.downsample.2.bias", "res3.res3a.short.conv.norm.bias"),
        ("layer2.1.bn1.weight", "res3.res3b.branch2a.norm.weight"),
    ],
)
def test_names_of_timms_d_variants(theirs, ours):
    rules = built_in_maps(["conv1.6.weight"])["the timm and torchvision ResNet map"]
    assert apply_rules(theirs, rules) == ours


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("backbone.0.body.layer4.2.bn3.bias", "backbone.res5.res5c.branch2c.norm.bias"),
        (
            "transformer.decoder.layers.1.multihead_attn.in_proj_bias",
            "transformer.decoder.layers.1.cross_attn.in_proj_bias",
        ),
        ("transformer.encoder.layers.0.norm2.weight", "transformer.encoder.layers.0.norm2.weight"),
        ("input_proj.weight", "transformer.input_proj.weight"),
        ("query_embed.weight", "transformer.query_pos_embed.weight"),
        ("class_embed.bias", "detr_head.score_head.bias"),
        ("bbox_embed.layers.2.weight", "detr_head.bbox_head.layers.2.weight"),
    ],
)
def test_names_of_the_detr_authors_files(theirs, ours):
    assert apply_rules(theirs, built_in_maps([])["the DETR map"]) == ours
