"""ppcore from Python. Paddle is imported only by the calls that need it."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppcore.config import Config
from ppcore.config.loader import shipped_configs
from ppcore.console import show_messages
from ppcore.errors import UserError

if TYPE_CHECKING:
    from paddle import nn

    from ppcore.experiment.training import Run
    from ppcore.runtime.predictor import Predictor

# Paddle says these to everyone: on import, in `split` and its like, in a batch norm, and while it traces.
_STOCK_WARNINGS = "No ccache found|Non compatible API|When training, we now|Value do not have 'place'"
warnings.filterwarnings("ignore", rf"\s*({_STOCK_WARNINGS})", module="paddle")


def load_config(config: str | Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read a YAML file, or a shipped config by name. The keys of `overrides` may be dotted, as for -o."""
    from ppcore.experiment.compose import compose_config

    return compose_config(config, overrides=overrides)


def build_model(config: Config) -> "nn.Layer":
    """Check a config, and build its model with initial weights."""
    from ppcore.experiment.checked_config import CheckedConfig

    return CheckedConfig.of(config).build_model()


def train(
    config: Config | str | Path,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    evaluate: bool | None = None,
    resume: str | Path | None = None,
) -> "Run":
    """Train, as `ppcore train` does. Unless `evaluate` says, it evaluates if there is data for that."""
    from ppcore.experiment.compose import compose_config

    show_messages()
    composed = compose_config(config, data=data, overrides=overrides)

    from ppcore.experiment import training
    from ppcore.experiment.core import Experiment

    return training.train(Experiment(composed), evaluate=evaluate, resume=resume)


def load(
    source: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    backend: str | None = None,
    providers: Sequence[str] = (),
    threads: int | None = None,
) -> "Predictor":
    """A model to predict with: from a bundle, a checkpoint, or a config and the `weights` that it names.

    Args:
        overrides: Changes to the config, or to a bundle's `infer_cfg.yml`, by dotted key.
        backend: What runs a bundle: `onnxruntime` (the default), `openvino`, `paddle` or `mnn`.
        providers: ONNX Runtime's execution providers, best first, such as `["tensorrt", "cuda"]`.
        threads: CPU threads for a bundle; all cores by default.
    """
    from ppcore.runtime.backends import Runtime
    from ppcore.runtime.bundle import Bundle, is_bundle, require_paddle_for

    if is_bundle(source):
        names = (providers,) if isinstance(providers, str) else tuple(providers)
        return Runtime(backend or Runtime.backend, names, threads).predictor(Bundle.open(source, overrides))
    if backend or providers or threads is not None:
        raise UserError(
            f"{source}: is not a bundle, so it takes no backend, providers or threads. Export it."
        )
    require_paddle_for(source)

    from ppcore.experiment.compose import compose_config

    if Path(source).suffix in (".yml", ".yaml") or str(source) in shipped_configs():
        composed = compose_config(source, overrides=overrides)
    else:
        composed = compose_config(None, weights=source, overrides=overrides)

    from ppcore.experiment.core import Experiment

    experiment = Experiment(composed)
    return experiment.predictor(experiment.trained_model())
