"""What a new run settles from its data and from the checkpoint that it starts with."""

import numpy as np
import pytest
from PIL import Image

import ppcore
from ppcore.experiment.request import Request
from ppcore.experiment.resolving import resolve_as_trained, resolve_for_training
from tests.support import ROOT, tensors
from tests.support.bundles import FIXTURES
from tests.support.datasets import picture, write_files

STORED = ROOT / "tests/stored_formats/123bae8"
NAMES = [f"{'ab'[n % 2]}/{n}x" for n in range(10)]
LABELS = {
    "quick_cls_n": {},
    "crnn": {"list.txt": "".join(f"{name}.png\t{name[0]}\n" for name in NAMES)},
    FIXTURES / "shapes.yml": {f"{name}.txt": "0 0.5 0.5 0.4 0.4" for name in NAMES} | {"classes.txt": "a"},
}


@pytest.mark.parametrize("config", LABELS, ids=["classes", "lines", "a detector with no recipe"])
def test_flat_images_are_stretched_in_training_and_ever_after(config, tmp_path):
    flat = {
        f"{n}.png": Image.fromarray(np.asarray(picture(n).convert("L")).astype(np.uint16) + 8000)
        for n in NAMES
    }
    folder = write_files(tmp_path, flat | LABELS[config])

    def request(**settings):
        return Request(config, data=folder, overrides={"pretrain_weights": None, **settings}).check()

    trained, examples = resolve_for_training(request(), {})
    for experiment in (trained, resolve_as_trained(request(), {"facts": dict(trained.facts)})):
        for reader in ("TrainReader", "EvalReader"):
            assert np.ptp(experiment.parts[reader].sample_transforms[0](examples[0])["image"]) == 255
    assert resolve_for_training(request(stretch=[0, 9000]), {})[0].config["stretch"] == [0, 9000]


@pytest.mark.parametrize(("config", "start"), [("quick_seg", "quick_n"), ("quick", "quick_pose")])
def test_a_checkpoint_of_another_shape_lends_its_backbone(config, start, tmp_path):
    def train(name, **more):
        settings = {"max_iters": 1, "save_dir": tmp_path, "fast_kernels": False, "TrainReader.batch_size": 2}
        return ppcore.train(name, STORED / "data/bars", settings | more, evaluate=False).final

    first = train(start, pretrain_weights=None)
    before, after = tensors(first), tensors(second := train(config, pretrain_weights=first, seed=5))
    lent = [name for name in before if name.startswith("backbone.") and before[name].ndim == 4]
    assert lent and all(np.allclose(before[name], after[name], atol=0.01) for name in lent)
    found = ppcore.load(second).predict(STORED / "data/bars/val/2.png", 0)
    assert list(found.extras) == ["masks"] * (config == "quick_seg")
