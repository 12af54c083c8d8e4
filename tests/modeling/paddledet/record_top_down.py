"""Records what PaddleDetection at commit 666f597f computes for top_down.py, for test_top_down.py.

In the environment that record_families.py describes:

    python tests/modeling/paddledet/record_top_down.py "$PPCORE_TEST_DATA/upstream-configs"
"""

from types import SimpleNamespace

import cases
import families
import numpy as np
import paddle
import top_down
from ppdet.data import transform
from ppdet.data.source import KeypointTopDownCocoDataset
from ppdet.modeling.architectures.keypoint_hrnet import HRNetPostProcess
from record import record_each
from record_families import build
from top_down import BOX, SIZE


def labelled(image, points):
    return {"image": image, "gt_joints": points.copy(), "joints_vis": points[:, [2, 2, 2]]}


def targets(name, sigma):
    draw = getattr(transform, name)([side // 4 for side in SIZE], sigma)
    samples = [
        draw(labelled(image.transpose(1, 2, 0), each)) for image, each in zip(*top_down.crops(), strict=True)
    ]
    return {key: np.stack([sample[key] for sample in samples]) for key in ("target", "target_weight")}


def record_processing():
    source = SimpleNamespace(trainsize=SIZE, pixel_std=200, center_scale=None)
    centre, scale = KeypointTopDownCocoDataset._box2cs(source, [*BOX[:2], *(BOX[2:] - BOX[:2])])
    recorded = {
        f"{name}.{key}": value
        for name, sigma in top_down.TARGETS.items()
        for key, value in targets(name, sigma).items()
    }
    for is_on in (False, True):
        window = {
            "center": centre,
            "scale": scale,
            "rotate": 20 if is_on else -20,
        }  # its two ways differ in sign
        cut = transform.TopDownAffine(SIZE, use_udp=is_on)(labelled(*top_down.photo()) | window)
        recorded |= {f"crop{is_on}": cut["image"][::3, ::3], f"points{is_on}": cut["gt_joints"][:, :2]}
        maps = paddle.to_tensor(top_down.heat_maps())
        recorded[f"keypoints{is_on}"] = HRNetPostProcess(use_dark=is_on)(maps, centre[None], scale[None])[0][
            0
        ]
    return recorded


def record(name):
    paddle.disable_static()  # a process that a pool's thread started is not in eager mode
    if name == "processing":
        return record_processing()
    if name in top_down.OUTLINED:
        with paddle.LazyGuard():
            return {"outline": families.outline(build(name, {})[1])}
    config, model = build(*top_down.CASES[name])
    described = cases.describe(model)
    recorded = {"names": np.array(list(described), "S"), "parameters": np.float32(list(described.values()))}
    recorded["outline"] = families.outline(model)
    model.set_state_dict(cases.weights({key: tensor.numpy() for key, tensor in model.state_dict().items()}))

    ((kind, settings),) = config["TrainReader"]["sample_transforms"][-1].items()
    batch = {"image": top_down.crops()[0], **targets(kind, settings["sigma"])}
    batch = {key: paddle.to_tensor(value) for key, value in batch.items()}
    families.settle_norms(model, None)
    loss = model(batch)["loss"]
    loss.backward()
    recorded |= {"0.loss": np.float32(loss.item()), "gradients0": cases.gradient_norms(model, described)}

    model.eval()
    model.post_process = lambda maps, *_: maps
    with paddle.no_grad():
        maps = model({"image": batch["image"][:1], "im_shape": paddle.ones([1, 2])})["keypoint"]
    return recorded | {"heat_maps": maps.numpy()[:, :, ::4, ::3]}


if __name__ == "__main__":
    every = [*top_down.CASES, *top_down.OUTLINED, "processing"]
    np.savez_compressed(cases.HERE / "top_down.npz", **record_each(record, every))
