"""OWL-ViT against what transformers computes (see vit/record.py), and as a detector like any other."""

import json
import re

import numpy as np
import paddle
import pytest

import ppcore
from ppcore.kernels import fast_kernels
from ppcore.kernels.transformer import attention, quick_gelu
from ppcore.processors.clip_tokens import clip_token_ids
from ppcore.weights.text_checkpoint import ModelFolder
from tests.modeling.vit.recorded import EXPECTED, RECORDED, images
from tests.support import ROOT

CONFIG, WEIGHTS = ROOT / "tests/tiny_owlvit.yml", RECORDED / "owlvit"
PROMPTS = ["red", "green=a green square", "Blue!"]


def load(**overrides):
    return ppcore.load(CONFIG, {"weights": str(WEIGHTS), **overrides})


@pytest.fixture(scope="module")
def model():
    return load(prompt=PROMPTS)


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(("height", "width"), [(96, 96), (64, 128)])
def test_logits_and_boxes_match(model, height, width, fast):
    network = model.backend.model
    with paddle.no_grad(), fast_kernels(network, fast):
        found = network({"image": images(2, 3, height, width)})
    np.testing.assert_allclose(found.logits, EXPECTED[f"owlvit_logits_{height}x{width}"], atol=1e-4)
    centres, sizes = np.split(EXPECTED[f"owlvit_boxes_{height}x{width}"], 2, axis=2)
    corners = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=2)
    np.testing.assert_allclose(found.boxes.numpy() / ([width, height] * 2), corners, atol=1e-5)


def test_token_ids_match_the_published_tokenizer():
    expected = json.loads((RECORDED / "token_ids.json").read_text())
    folder = ModelFolder("hf://google/owlvit-base-patch32")
    ids = clip_token_ids(list(expected), folder.json("vocab.json"), folder.text("merges.txt"))
    assert ids == list(expected.values())


@pytest.mark.parametrize(("length", "heads", "depth"), [(1, 1, 1), (17, 3, 5), (65, 2, 64), (200, 1, 24)])
def test_the_kernels_give_what_numpy_does(model, length, heads, depth):
    parts = np.random.default_rng(0).normal(0, 3, (3, 2, length, heads, depth)).astype(np.float32)
    logits = np.einsum("bqhd,bkhd->bhqk", *parts[:2].astype(np.float64)) / depth**0.5
    weights = np.exp(logits - logits.max(axis=3, keepdims=True))
    expected = np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(axis=3, keepdims=True), parts[2])
    tensors = [paddle.to_tensor(part.reshape(2, length, -1)) for part in parts]
    with fast_kernels(model.backend.model):
        mixed, activated = attention(*tensors, heads).numpy(), quick_gelu(tensors[0]).numpy()
    np.testing.assert_allclose(mixed.reshape(expected.shape), expected, atol=2e-4)
    np.testing.assert_allclose(
        activated.ravel(), (parts[0] / (1 + np.exp(-1.702 * parts[0]))).ravel(), atol=1e-5
    )


def test_the_export_predicts_the_same_and_holds_no_text_tower(model, shapes, tmp_path):
    import onnx

    bundle = ppcore.export(WEIGHTS, config=CONFIG, overrides={"prompt": PROMPTS}, output_dir=tmp_path)
    photo = next(shapes.rglob("*.jpg"))
    live, exported = model.predict(photo)[:10], ppcore.load(bundle).predict(photo)[:10]
    assert len(live) == 10 and exported.labels == live.labels
    assert exported.class_names == ("red", "green", "Blue!")
    np.testing.assert_allclose(exported.boxes, live.boxes, atol=0.01)
    graph = onnx.load(bundle / "model.onnx").graph
    assert sum(node.op_type == "Softmax" for node in graph.node) == 2  # the image's two layers
    with pytest.raises(ppcore.UserError, match="prompt has no effect on a bundle"):
        ppcore.evaluate(bundle, shapes, {"prompt": ["other"]})


def test_without_prompts_the_datas_classes_are_the_prompts(shapes):
    names = ppcore.check(shapes).classes
    unprompted = ppcore.evaluate(WEIGHTS, shapes, config=CONFIG).metrics
    assert {f"AP/{name}" for name in names} <= unprompted.keys()
    assert unprompted == ppcore.evaluate(WEIGHTS, shapes, {"prompt": list(names)}, config=CONFIG).metrics


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ([], "Name what to find"),
        (["cone="], "takes NAME or"),
        (["cone", "cone=a cone"], "names cone twice"),
        (["cone=a very long description"], "tokens long, and the model reads 14"),
    ],
)
def test_a_faulty_prompt_is_explained(prompt, message):
    with pytest.raises(ppcore.UserError, match=re.escape(message)):
        load(prompt=prompt)
