"""Does each job on the CPU and on the stand-in, all in this one process, and writes what came of them."""

import json
import os
import traceback
from dataclasses import asdict
from functools import partial
from pathlib import Path
from unittest.mock import patch

import paddle

import ppcore
from ppcore.engine.trainer import Trainer
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.experiment.resolving import join_ranks, resolve_for_training
from ppcore.kernels import device as sending
from ppcore.kernels import switch
from ppcore.kernels.capabilities import Device
from ppcore.modeling.heads.quick import PointHead
from ppcore.workflows.slim import finetune
from tests.modeling.paddledet import pyramids
from tests.stored_formats.answers import as_plain
from tests.support import ROOT, metric_lines
from tests.support.counting import counting_reads, noting_places
from tests.support.parts import SPOT, fit_tiny, part, write_parts
from tests.support.sam import TINY_SAM
from tests.support.stored import STORED, STORED_QUICK

DEVICE = "standin:1"
BARS, CLASSES = STORED_QUICK / "data/bars", STORED_QUICK / "data/classes"
BAR = BARS / "val/2.png"
DETECTOR = STORED_QUICK / "runs/quick/model_final.pdparams"
# Each task's small trained model, its data, and something to ask it.
TASKS = {
    **dict.fromkeys(("quick", "quick_seg", "quick_obb", "quick_pose"), (STORED_QUICK, BARS, BAR)),
    **dict.fromkeys(("quick_cls", "quick_cls_n"), (STORED_QUICK, CLASSES, CLASSES / "blue/0.png")),
    "crnn": (STORED, STORED / "data/lines", min((STORED / "data/lines").rglob("*.png"))),
    "housing": (STORED, STORED / "data/table.csv", {"town": "north", "a": 0.5, "b": 480, "c": -1}),
    "bert_finetune": (STORED, STORED / "data/texts.tsv", "the film is very"),
    "bert_mlm": (STORED, STORED / "data/texts.tsv", "the [MASK] is very"),
}


def settings(device, steps=2):
    """The CPU, too, uses Paddle's own operators. The rate is low, so that rounding does not grow."""
    run = {"max_iters": steps, "log_iter": 1, "LearningRate.base_lr": 1e-4, "save_dir": device[:3]}
    return run | {"device": device, "fast_kernels": False, "TrainReader.batch_size": 2}


def losses(run):
    return [line["loss"] for line in metric_lines(run.folder) if "loss" in line]


def whole_task(name, device):
    release, data, question = TASKS[name]
    folder = release / "runs" / name
    start = {"pretrain_weights": str(folder / "model_final.pdparams")}
    train = partial(ppcore.train, folder / "config.yml", data, name=name, evaluate=False)
    train(settings(device) | start)
    run = train(settings(device, 4) | start, resume="auto")
    where = {"device": device, "fast_kernels": False}
    return {
        "losses": losses(run),
        **ppcore.evaluate(run.final, data, where).metrics,
        **as_plain(ppcore.load(run.final, overrides=where).predict(question)),
    }


def anomalies(device):
    """It is fitted without steps, so it has nothing to resume. Both devices get the CPU's random backbone."""
    write_parts(Path("parts/train/good"), range(10))
    write_parts(Path("parts/test/good"), range(10, 12))
    write_parts(Path("parts/test/spot"), range(12, 14), SPOT)
    start = None if device == "cpu" else "cpu/quick_anomaly_n/model_final.pdparams"
    run = fit_tiny("parts", device[:3], {"device": device, "pretrain_weights": start})
    where = {"device": device, "fast_kernels": False}
    found = ppcore.load(run.final, overrides=where).predict(part(20, SPOT))
    return {"score": found.score, "heat_map": found.heat_map[::8, ::8].tolist(), **run.metrics}


def outlines(device):
    own_cache = patch.dict(os.environ, PPCORE_CACHE=str(Path(device[:3], "cache").absolute()))
    with own_cache, patch.object(switch, "_can_compile", lambda: False):
        return as_plain(ppcore.outliner(TINY_SAM, device).outline(BAR, [[4, 4, 40, 30]]))


def two_stages(device):
    """Mask R-CNN, whose regions have a kernel of their own on the CPU."""
    small = pyramids.CASES["mask_resnext_dcn"].overrides | {"ResNet": {"depth": 18, "ch_in": 8}}
    small |= {"pretrain_weights": None, "TrainReader.batch_transforms.BatchRandomResize.target_size": [64]}
    if device == "cpu":
        own = settings(device, 1) | small
        ppcore.train("mask_rcnn_r50_finetune", BARS, own, name="untrained", evaluate=False)
    own = settings(device) | small | {"pretrain_weights": "cpu/untrained/model_final.pdparams"}
    return outcome(ppcore.train("mask_rcnn_r50_finetune", BARS, own, name="regions", evaluate=False))


def outcome(run):
    return {"losses": losses(run), **run.metrics}


# It costs two exports, and the two ranks write one.
no_report = patch.object(finetune, "_can_report", lambda: False)


def prune(device):
    with no_report:
        return outcome(ppcore.prune(DETECTOR, BARS, settings(device), ratio=0.25, round_to=2, name="pruned"))


def distill(device):
    own = settings(device) | {"pretrain_weights": str(DETECTOR)}
    with no_report:
        return outcome(
            ppcore.distill(DETECTOR.with_name("config.yml"), BARS, own, teacher=DETECTOR, name="taught")
        )


def quantize(device):
    own = settings(device) | {"Quantize.calibration_batches": 1}
    options = {
        "output_dir": f"{device[:3]}/int8",
        "name": "rounded",
        "calibration_samples": 4,
        "max_drop": 0.9,
    }
    bundle = ppcore.quantize(DETECTOR, BARS, own, qat=True, **options)
    lines = metric_lines(Path(device[:3], "rounded"))
    return {
        "losses": [line["loss"] for line in lines if "loss" in line],
        "AP50": ppcore.evaluate(bundle, BARS).metrics["AP50"],
    }


def label(device):
    owlvit = {"config": ROOT / "tests/tiny_owlvit.yml", "weights": ROOT / "tests/modeling/vit/owlvit"}
    found = {}
    for name, model in {
        "own": {"weights": DETECTOR},
        "taught": owlvit | {"examples": BARS / "train"},
    }.items():
        folder, where = Path(device[:3], "labels", name), {"device": device, "fast_kernels": False}
        ppcore.label(BARS / "val", output_dir=folder, format="coco", overrides=where, **model)
        files = [json.loads(file.read_text()) for file in sorted(folder.rglob("*.json"))]
        found[name] = [row["bbox"] for file in files for row in file.get("annotations", ())]
    return found


def export(device):
    paddle.set_device(device)
    bundle = DETECTOR if device == "cpu" else ppcore.export(DETECTOR, BARS, output_dir="bundles")
    return {
        "stays": paddle.get_device() == device,
        **as_plain(ppcore.load(bundle, {"device": "cpu"} if device == "cpu" else None).predict(BAR)),
    }


def short_run(device, name, **own):
    own = settings(device) | {"pretrain_weights": str(DETECTOR)} | own
    return ppcore.train(DETECTOR.with_name("config.yml"), BARS, own, name=name, evaluate=False)


def scaled_loss(device):
    """Mixed precision's scaling of the loss, with no operator in half precision."""
    with patch.object(Device, "has_half_precision", device != "cpu"):
        run = short_run(device, "scaled", amp=True, custom_black_list=["conv2d", "matmul_v2"], max_iters=3)
    return outcome(run)


def batch_left_on_the_host(device):
    with patch.object(sending, "_sent", partial(paddle.to_tensor, place="cpu")):
        return outcome(short_run(device, "stray"))


def read_back_in_a_loss(device):
    def loss(head, outputs, batch, sound=PointHead.loss):
        return sound(head, outputs, batch) if batch["gt_score"].sum() >= 0 else {}

    with patch.object(PointHead, "loss", loss):
        return outcome(short_run(device, "reading"))


OTHERS = (anomalies, two_stages, prune, distill, quantize, label, outlines, export, scaled_loss)
JOBS = {name: partial(whole_task, name) for name in TASKS} | {job.__name__: job for job in OTHERS}
PLANTED = {job.__name__: job for job in (batch_left_on_the_host, read_back_in_a_loss)}


def watched(job, device):
    """A job's result, with where its tensors were, and how often its last step read one."""
    found, step = {}, Trainer._step

    def counted(*arguments):
        with counting_reads() as reads:
            step(*arguments)
        found["reads"] = reads.total()

    try:
        with patch.object(Trainer, "_step", counted), noting_places() as places:
            found["result"] = job(device)
    except Exception:
        return {"error": traceback.format_exc()}
    return found | {"places": sorted(places)}


def chosen(before, overrides):
    """The device that a model gets, in a program that had set another."""
    paddle.set_device(before)
    try:
        with noting_places() as places:
            ppcore.load(STORED / "runs/housing/model_final.pdparams", overrides=overrides).predict(
                TASKS["housing"][2]
            )
    except ppcore.UserError as error:
        return str(error)
    return f"ran on {[*places, 'cpu'][0]}, back on {paddle.get_device()}"


CHOICES = {
    ("cpu", "device=auto"): "ran on standin:0, back on cpu",
    ("standin:1", "device=auto"): "ran on standin:1, back on standin:1",
    ("standin:1", "device=standin"): "ran on standin:1, back on standin:1",
    ("standin:1", "device=standin:0"): "ran on standin:0, back on standin:1",
    ("standin:1", "use_gpu=false"): "ran on cpu, back on standin:1",
    ("cpu", "device=standin:2"): "device is standin:2, but Paddle has only cpu, standin:0, standin:1.",
    ("cpu", "use_npu=true"): "device is npu, but Paddle has only cpu, standin:0, standin:1.",
}


def recipe(device):
    checked = CheckedConfig.of(compose_config("quick", data=BARS, overrides={"device": device}))
    experiment, _ = resolve_for_training(checked, {}, ranks=join_ranks(checked))
    return {
        **experiment.config["Detector"],
        "epoch": experiment.settings.epoch,
        "amp": experiment.settings.amp,
    }


if __name__ == "__main__":
    results = {name: [watched(job, "cpu"), watched(job, DEVICE)] for name, job in JOBS.items()}
    results |= {name: watched(job, DEVICE) for name, job in PLANTED.items()}
    results["choices"] = [chosen(before, [option]) for before, option in CHOICES]
    results["recipe"] = [recipe("cpu"), recipe(DEVICE)]
    results["doctor"] = asdict(ppcore.doctor(DEVICE))
    Path("results.json").write_text(json.dumps(results))
