"""Holding a detector against what PaddleDetection computed for it."""

import json

import numpy as np
import paddle
import pytest

import ppcore
from tests.support import synthetic

MODELS = [
    "yolov3_mobilenet_v1_roadsign",
    "yolov3_darknet53_270e_coco",
    "ppyolo_r18vd_coco",
    "ppyolo_r50vd_dcn_1x_coco",
    "ppyoloe_plus_crn_s_80e_coco",
    "picodet_s_320_coco_lcnet",
    "rtdetr_r18vd_6x_coco",
]
DENOISING = {
    "RTDETRTransformer.num_denoising": 100,
    "RTDETRTransformer.label_noise_ratio": 0.0,
    "RTDETRTransformer.box_noise_scale": 0.0,
}


class Reference:
    def __init__(self, folder):
        self.state = json.loads((folder / "state.json").read_text())
        self.config = folder.parent / self.state["config"]
        self.expected = dict(np.load(folder / "expected.npz"))
        self.weights = synthetic.weights(self.state)
        cuts = np.cumsum(self.expected["gt_num"])[:-1]
        classes = self.expected["gt_class"].ravel() % self.state["num_classes"]
        self.batch = {
            "image": synthetic.images(self.state["salt"]),
            "im_shape": self.expected["im_shape"],
            "scale_factor": self.expected["scale_factor"],
            **synthetic.padded_truth(np.split(self.expected["gt_bbox"], cuts), np.split(classes, cuts)),
        }

    def build(self, overrides=None):
        config = ppcore.load_config(self.config, overrides={**self.state["overrides"], **(overrides or {})})
        model = ppcore.build_model(config)
        shapes = {name: list(tensor.shape) for name, tensor in model.state_dict().items()}
        assert shapes == {name: recipe["shape"] for name, recipe in self.state["tensors"].items()}
        model.set_state_dict(self.weights)
        return model

    def check_features(self, part, features):
        assert f"{part}_{len(features)}" not in self.expected
        for index, feature in enumerate(features):
            key = f"{part}_{index}"
            assert list(feature.shape) == list(self.expected[f"{key}_shape"])
            error = feature.numpy().ravel()[:: int(self.expected[f"{key}_step"])] - self.expected[key]
            assert np.abs(error).max() < 3e-3 * self.expected[key].std(), key

    def check_detections(self, found):
        assert [len(each) for each in found] == list(self.expected["bbox_num"])
        recorded = np.split(self.expected["bbox"], np.cumsum(self.expected["bbox_num"])[:-1])
        for ours, theirs in zip(found, recorded, strict=True):
            partners = (
                (theirs[:, :1] == ours.class_ids)
                & (np.abs(theirs[:, 1:2] - ours.scores) < 1e-3)
                & (np.abs(theirs[:, None, 2:] - ours.boxes).max(axis=2) < 0.5)
            )
            assert partners.any(axis=1).mean() >= 0.97

    def check_losses(self, stage, losses):
        expected = {
            key.partition(".")[2]: v.item() for key, v in self.expected.items() if key.startswith(f"{stage}.")
        }
        assert {name: term.item() for name, term in losses.items()} == pytest.approx(
            expected, rel=2e-3, abs=1e-6
        )


@paddle.no_grad()
def check_recorded_results(shared, name):
    reference = Reference(shared / "parity" / name)
    model = reference.build()

    model.eval()
    seen = {}
    for part in ("backbone", "neck"):
        getattr(model, part).register_forward_post_hook(
            lambda _, __, out, part=part: seen.update({part: out})
        )
    found = synthetic.detect(model, reference.batch)
    reference.check_features("backbone", seen["backbone"])
    reference.check_features("neck", seen["neck"])
    reference.check_detections(found)

    model.train()
    batch = synthetic.on_device(reference.batch)
    outputs = model(batch)
    reference.check_losses("train", model.loss(outputs, batch))
    if "train_late.loss" in reference.expected:
        reference.check_losses("train_late", model.loss(outputs, {**batch, "epoch": 200}))
    if "train_dn.loss" in reference.expected:
        model = reference.build(DENOISING)
        reference.check_losses("train_dn", model.loss(model(batch), batch))
