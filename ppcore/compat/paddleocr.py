"""PaddleOCR's recognition configs, rewritten in ppcore's dialect. Each value keeps its file and line."""

import logging
from typing import Any

from ppcore.compat.paddleocr_model import translate_model
from ppcore.compat.paddleocr_reading import Section
from ppcore.config import Config
from ppcore.config.merge import merge
from ppcore.config.node import Node
from ppcore.errors import raise_together

log = logging.getLogger(__name__)

SECTIONS = ("Global", "Optimizer", "Architecture", "Loss", "PostProcess", "Metric", "Train", "Eval")

_GLOBAL_WITHOUT_EFFECT = (
    *("debug", "log_smooth_window", "eval_batch_step", "eval_batch_epoch", "cal_metric_during_train"),
    *("save_inference_dir", "infer_img", "infer_mode", "save_res_path", "distributed", "character_type"),
    *("use_wandb", "print_mem_info", "log_ranks", "log_grad_norm", "profiler_options", "benchmark"),
    *("d2s_train_image_shape", "model_name", "use_dynamic_loss_scaling"),
)
_ENCODERS = ("MultiLabelEncode", "CTCLabelEncode", "SARLabelEncode", "KeepKeys")  # each head does that itself
_TRANSFORMS = ("DecodeImage", "RecConAug", "RecAug", "BaseDataAugmentation", "RecResizeImg", *_ENCODERS)
_WIDEST = 10  # times the training width


def is_paddleocr(config: Config) -> bool:
    return "Global" in config and "Architecture" in config


def translate(config: Config) -> Config:
    """The same run in ppcore's own terms. Keys outside PaddleOCR's sections are laid over the result."""
    top = Section(config.root)
    architecture = translate_model(top.section("Architecture"), top.section("Loss"))
    settings = {
        "architecture": architecture,
        **_global(top.section("Global")),
        **_optimizer(top.section("Optimizer")),
        **_scoring(top.section("PostProcess"), top.section("Metric")),
        **_data(top.section("Train"), "Train"),
        **_data(top.section("Eval"), "Eval"),
    }
    root = merge(top.placed(settings), top.placed(top.rest()))
    raise_together(top.leftovers())
    return Config(root, config.name)


def _global(section: Section) -> dict[str, Any]:
    section.ignore(*_GLOBAL_WITHOUT_EFFECT)
    if resumed := section.take("checkpoints"):
        log.warning(
            "%s: Global.checkpoints gives weights only. To continue a run of ppcore's, use -r.",
            resumed.origin,
        )
    start = "checkpoints" if resumed else "pretrained_model"
    section.take("pretrained_model")
    return {"use_space_char": False} | section.renamed(
        **{switch: switch for switch in ("use_gpu", "use_npu", "use_xpu", "use_mlu", "use_gcu")},
        seed="seed",
        epoch="epoch_num",
        log_iter="print_batch_step",
        save_dir="save_model_dir",
        snapshot_epoch="save_epoch_step",
        use_vdl="use_visualdl",
        amp="use_amp",
        init_loss_scaling="scale_loss",
        pretrain_weights=start,
        weights=start,
        dictionary="character_dict_path",
        max_text_length="max_text_length",
        use_space_char="use_space_char",
    )


def _optimizer(section: Section) -> dict[str, Any]:
    if not section.node.entries:
        return {}
    decay = section.section("regularizer")
    regularizer = decay.node.value and decay.placed(
        {"type": decay.choice("name", ("L1", "L2")), "factor": decay.take("factor") or 0}
    )
    rate, clipping = _rate(section.section("lr")), section.renamed(clip_grad_by_norm="clip_norm_global")
    method = {"type": section.choice("name", ("Adam", "AdamW", "Momentum", "RMSProp"))}
    if section.value("one_dim_param_no_weight_decay", bool, False):
        method["decay_norms_and_biases"] = False
    builder = {"optimizer": method | section.rest(), "regularizer": regularizer or None, **clipping}
    return {"LearningRate": rate, "OptimizerBuilder": section.placed(builder)}


def _rate(section: Section) -> Node:
    warmup = section.value("warmup_epoch", int | float, 0)
    schedulers: list[dict[str, Any]] = (
        [{"name": "LinearWarmup", "epochs": warmup, "start_factor": 0}] if warmup else []
    )
    kind = section.choice("name", ("Const", "Cosine", "Piecewise"), "Const")
    if kind != "Piecewise":
        schedulers += [{"name": "CosineDecay"}] * (kind == "Cosine")
        section.value("learning_rate", int | float)
        return section.placed({**section.renamed(base_lr="learning_rate"), "schedulers": schedulers})

    section.ignore("learning_rate")
    values, epochs = section.value("values", list), section.value("decay_epochs", list)
    if not (values and all(isinstance(number, int | float) for number in values + epochs) and values[0] > 0):
        raise section.fault(
            "values", "and decay_epochs take lists of numbers, and the first rate is above 0."
        )
    steps = list(zip(epochs, values[1:], strict=False))  # published configs have a milestone to spare
    decay = {
        "name": "PiecewiseDecay",
        "milestones": [epoch + warmup for epoch, _ in steps],  # PaddleOCR counts from the warm-up's end
        "gamma": [value / values[0] for _, value in steps],
    }
    return section.placed({"base_lr": values[0], "schedulers": [*schedulers, decay]})


def _scoring(decoding: Section, metric: Section) -> dict[str, Any]:
    decoders = [f"{kind}{head}LabelDecode" for kind in ("", "Distillation") for head in ("CTC", "SAR")]
    decoder = "sar" if "SAR" in decoding.choice("name", decoders, decoders[0]) else "ctc"
    decoding.ignore("model_name", "key", "multi_head")
    metric.choice("name", ("RecMetric", "DistillationMetric"), "RecMetric")
    metric.choice("base_metric_name", ["RecMetric"], "RecMetric")
    metric.choice("main_indicator", ["acc"], "acc")
    metric.ignore("is_filter")  # loose_accuracy is always reported
    return {"decoder": decoder, "ignore_space": True} | metric.renamed(
        ignore_space="ignore_space", use_model="key"
    )


def _data(section: Section, split: str) -> dict[str, Any]:
    if not section.node.entries:
        return {}
    dataset, loader = section.section("dataset"), section.section("loader")
    dataset.choice("name", ["SimpleDataSet"])
    dataset.ignore("ext_op_transform_idx")
    reader = {
        "sample_transforms": _transforms(dataset, split),
        **loader.renamed(batch_size="batch_size_per_card"),
    }
    settings = {f"{split}Dataset": dataset.placed({"name": "SimpleDataSet", **dataset.rest()})}
    loader.ignore("use_shared_memory", "num_sections")
    if split == "Train":
        reader |= loader.renamed(shuffle="shuffle", drop_last="drop_last")
        return settings | {"TrainReader": loader.placed(reader)} | loader.renamed(worker_num="num_workers")
    loader.ignore("shuffle", "drop_last", "num_workers")
    return settings | {
        "EvalReader": loader.placed(reader),
        "TestReader": loader.placed(reader | {"batch_size": 1}),
    }


def _transforms(dataset: Section, split: str) -> list[Node]:
    steps, is_bgr = [], False
    for name, step in dataset.listed("transforms", _TRANSFORMS):
        if name in _ENCODERS:
            step.rest()
        elif name == "DecodeImage":
            is_bgr = step.choice("img_mode", ("BGR", "RGB"), "RGB") == "BGR"
            step.choice("channel_first", [False], False)
            step.choice("ignore_orientation", [False], False)
            steps.append(step.placed({"Decode": {}}))
        elif name == "RecResizeImg":
            step.ignore("infer_mode", "eval_mode", "character_dict_path")
            width = (step.value("image_shape", list) or [0])[-1]
            widening = {"max_width": _WIDEST * width} if split == "Eval" and isinstance(width, int) else {}
            steps.append(
                step.placed(
                    {
                        name: {
                            "bgr": is_bgr,
                            **widening,
                            **step.renamed(image_shape="image_shape"),
                            **step.rest(),
                        }
                    }
                )
            )
        elif name == "RecConAug":
            step.ignore("max_text_length")  # Global's holds
            steps.append(step.placed({name: step.rest()}))
        else:
            unbent = {"tia_prob": 0} if name == "BaseDataAugmentation" else {}
            steps.append(step.placed({"RecAug": unbent | step.rest()}))
    return steps
