"""PaddleDetection's `--slim_config` files, as ppcore's `Distill`, `Prune` and `Quantize` sections."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ppcore.config import Config
from ppcore.config.loader import find_config, read_config
from ppcore.config.node import Origin
from ppcore.errors import UserError, did_you_mean

log = logging.getLogger(__name__)

_STEPS = {
    "Distill": ("distill",),
    "Pruner": ("prune",),
    "QAT": ("qat",),
    "PTQ": ("ptq",),
    "PrunerQAT": ("prune", "qat"),
    "DistillPrune": ("distill", "prune"),
}
_EQUIVALENTS = {
    "UnstructuredPruner": "Scattered zeros speed up nothing. Cut whole channels: ppcore prune --ratio 0.5",
    "OFA": "Search for a smaller model with: ppcore compress --weights CHECKPOINT --max_drop 0.02",
}
_SLIM_KEYS = ("slim", "slim_method", "distill_loss", "distill_loss_name", "pruner", *_STEPS)
_PRUNING_KEYS = ("criterion", "pruned_params", "pruned_ratios")
_ONLY_PRINT = ("print_params", "print_prune_params", "print_model", "print_qat_model")
_QUANTIZATION = {"weight_bits": 8, "activation_bits": 8, "dtype": "int8"}
_FEATURE_TERMS: dict[str, dict[str, Any]] = {
    "cwd": {"name": "ChannelWise"},
    "fgd": {"name": "FocalGlobal"},
    "mimic": {"name": "MeanSquare"},
    "pkd": {"name": "MeanSquare", "standardise": True},
}
# By `distill_loss`: which of those it is, and ppcore's name for each setting.
_FEATURE_LOSSES = {
    "CWDFeatureLoss": ("cwd", {"tau": "temperature", "weight": "weight"}),
    "FGDFeatureLoss": (
        "fgd",
        {"temp": "temperature", "alpha_fgd": "objects", "beta_fgd": "background"}
        | {"gamma_fgd": "attention", "lambda_fgd": "relation", "loss_weight": "weight"},
    ),
}


def with_slim_config(config: Config, path: str | Path, *, trains: bool) -> Config:
    """A config with a slim file over it, which then names the run. ppcore's own sections pass unchanged."""
    slim = read_config(path)
    if "slim" not in slim:
        if not slim.keys() & {"Distill", "Prune", "Quantize"}:
            raise UserError(f"{path}: is not a slim config. It needs `slim:`, or Distill, Prune or Quantize.")
        return Config(config.overlaid(slim).root, slim.name)

    method, place = str(slim["slim"]), slim.origin("slim")
    if method not in _STEPS:
        advice = _EQUIVALENTS.get(method) or did_you_mean(method, _STEPS).strip() or "See docs/slim.md."
        raise UserError(f"{place}: ppcore has no slim method {method}. {advice}")
    steps, sections = _STEPS[method], {}
    if "ptq" in steps and trains:
        raise UserError(
            f"{place}: PTQ needs no training. Run: ppcore quantize -c CONFIG --slim_config {path}"
        )
    if "distill" in steps:
        # The rest of such a file is the teacher's config, and must not touch the student's.
        teacher = {
            "teacher": slim.get("pretrain_weights"),
            "teacher_config": str(find_config(path).absolute()),
        }
        sections["Distill"] = teacher | {"terms": _terms(slim)}
    else:
        config = config.overlaid(slim.without(*_SLIM_KEYS))
    if "prune" in steps:
        sections["Prune"] = _pruning(slim, "PrunerQAT" if method == "PrunerQAT" else "Pruner")
    if "qat" in steps:
        sections["Quantize"] = _quantization(slim, method)
    if "ptq" in steps:
        log.info(
            "%s: ppcore calibrates in its own way, on --calibration_samples samples.", slim.origin("PTQ")
        )
    return Config(config.without(*sections).override(sections, Origin(str(path))).root, slim.name)


def refuse_slim_file(config: Config) -> None:
    """Stop at a slim file that was named as the main config."""
    if "slim" in config:
        raise UserError(
            f"{config.origin('slim')}: is a slim config. Pass it as --slim_config, with the model's as -c."
        )


def as_teacher(config: Config) -> Config:
    """The teacher's own part of a distillation file. Any other config is returned as it is."""
    return config.without(*_SLIM_KEYS, str(config.get("distill_loss"))) if "slim" in config else config


def _section(slim: Config, name: str, known: tuple[str, ...] | None = None) -> Mapping[str, Any]:
    section = slim.get(name) or {}
    if not isinstance(section, Mapping):
        raise UserError(f"{slim.origin(name)}: {name} takes a mapping of settings.")
    for key in section:
        if known and key not in (*known, *_ONLY_PRINT):
            hint = did_you_mean(str(key), known) or " Remove it."
            raise UserError(f"{slim.origin(f'{name}.{key}')}: {name}.{key} is not a setting.{hint}")
    return section


def _pruning(slim: Config, name: str) -> dict[str, Any]:
    section = _section(slim, name, (*_PRUNING_KEYS, "quant_config"))
    names, shares = section.get("pruned_params"), section.get("pruned_ratios")
    if not (isinstance(names, list) and isinstance(shares, list) and 0 < len(names) == len(shares)):
        raise UserError(
            f"{slim.origin(name)}: {name} needs one of pruned_ratios for each of pruned_params. Or leave the "
            "choice to ppcore: ppcore prune --weights CHECKPOINT --ratio 0.5"
        )
    return {"layers": dict(zip(names, shares, strict=True)), "criterion": section.get("criterion", "l1_norm")}


def _quantization(slim: Config, name: str) -> dict[str, Any]:
    given = _section(slim, name, ("quant_config", *_PRUNING_KEYS)).get("quant_config") or {}
    for key, only in _QUANTIZATION.items():
        if given.get(key, only) != only:
            raise UserError(
                f"{slim.origin(f'{name}.quant_config.{key}')}: {key} is {given[key]}, but engines run only "
                f"{only}. Set that, or run: ppcore quantize --weights CHECKPOINT --qat"
            )
    log.info("%s: every convolution and linear layer is rounded, with learnt scales.", slim.origin(name))
    return {}


def _terms(slim: Config) -> list[dict[str, Any]]:
    name = str(slim.get("distill_loss"))
    if name == "DistillYOLOv3Loss":
        return [{"name": "YOLOPredictions", "weight": _section(slim, name, ("weight",)).get("weight", 1000)}]
    if name == "DistillPPYOLOELoss":
        return _ppyoloe_terms(slim, name)
    if name in _FEATURE_LOSSES:
        return [_feature_term(slim, name)]
    key = "distill_loss" if "distill_loss" in slim else "slim_method"
    raise UserError(
        f"{slim.origin(key)}: ppcore has no {key} {slim.get(key)}. It chooses terms for any two "
        "models: ppcore distill -c STUDENT -t TEACHER_CONFIG --teacher_pretrained WEIGHTS"
    )


def _feature_term(slim: Config, name: str) -> dict[str, Any]:
    """There the levels' losses are summed, and here averaged."""
    kind, settings = _FEATURE_LOSSES[name]
    section = _section(slim, name, (*settings, "student_channels", "teacher_channels"))
    term = {**_FEATURE_TERMS[kind], "student": "neck"}
    term |= {settings[key]: value for key, value in section.items() if key in settings}
    levels = slim.get("distill_loss_name") or [None]
    if not isinstance(levels, list) or not isinstance(weight := term.get("weight", 1), int | float):
        raise UserError(f"{slim.origin(name)}: weight takes a number, and distill_loss_name a list.")
    return term | {"weight": weight * len(levels)}


def _ppyoloe_terms(slim: Config, name: str) -> list[dict[str, Any]]:
    """ppcore's terms are normalised in their own way, so weights count relative to upstream's defaults."""
    section, terms = _section(slim, name), []
    weights = {"logits": 4.0, "feat": 1.0, **section.get("loss_weight", {})}
    if section.get("logits_distill", True):
        parts = {"class": 1.0, "iou": 2.5, "dfl": 0.5, **section.get("logits_loss_weight", {})}
        whole = weights["logits"] / 4
        box_weight = parts["iou"] / (parts["class"] or 1)
        terms.append({"name": "DenseBoxes", "weight": whole * parts["class"], "box_weight": box_weight})
        temperature = (
            section.get("logits_ld_params", {}).get("T", 10) if section.get("logits_ld_distill") else 1
        )
        terms.append(
            {"name": "SideDistributions", "weight": whole * parts["dfl"], "temperature": temperature}
        )
    if section.get("feat_distill", True):
        kind, place = section.get("feat_distiller", "fgd"), slim.origin(f"{name}.feat_distiller")
        if kind not in _FEATURE_TERMS:
            raise UserError(
                f"{place}: ppcore has no feat_distiller {kind}. Choose "
                f"{', '.join(_FEATURE_TERMS)}; or run: ppcore distill -c STUDENT --teacher CHECKPOINT"
            )
        tap = "backbone" if section.get("feat_distill_place") == "backbone_feats" else "neck"
        terms.append({**_FEATURE_TERMS[kind], "student": tap, "weight": weights["feat"]})
    return terms
