"""Loading a model or a config."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ppcore.api.request import chosen_runtime
from ppcore.config import Config
from ppcore.config.loader import shipped_configs
from ppcore.config.overrides import Overrides
from ppcore.errors import UserError
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.experiment.opening import open_model
from ppcore.experiment.request import Request
from ppcore.processors.options import Options, check_options, takes_options
from ppcore.runtime.bundle import is_bundle, require_paddle_for
from ppcore.runtime.predictor import Predictor

if TYPE_CHECKING:
    from paddle import nn


def load_config(config: str | Path, overrides: Overrides | None = None) -> Config:
    """Read a YAML file, or a shipped config by name. The keys of `overrides` may be dotted, as for -o."""
    return compose_config(config, overrides=overrides)


def build_model(config: Config) -> "nn.Layer":
    """Check a config, and build its model with initial weights."""
    return CheckedConfig.of(config).build_model()


@takes_options
def load(
    source: str | Path,
    overrides: Overrides | None = None,
    *,
    backend: str | None = None,
    providers: Sequence[str] = (),
    threads: int | None = None,
    **options: Unpack[Options],
) -> Predictor:
    """A model to predict with: a bundle, a checkpoint, a pipeline, or a config and the `weights` it names.

    Options of `predict`, such as `threshold`, become its defaults.

    Args:
        overrides: Changes to the config, or to a bundle's `infer_cfg.yml`, by dotted key.
        backend: What runs a bundle: `onnxruntime` (the default), `openvino`, `paddle`, `mnn`, `ncnn` or
            `litert`.
        providers: An ONNX Runtime provider, such as `cuda` or `tensorrt`, or several with the best first.
        threads: CPU threads for a bundle; all cores by default.
    """
    options = check_options(options)
    runtime = chosen_runtime(backend, providers, threads)
    is_config = not is_bundle(source) and (
        Path(source).suffix in (".yml", ".yaml") or str(source) in shipped_configs()
    )
    request = (
        Request(config=source, overrides=overrides)
        if is_config
        else Request(weights=source, overrides=overrides)
    )
    if not (is_bundle(source) or request.pipeline):
        if runtime:
            raise UserError(
                f"{source}: is not a bundle, so it takes no backend, providers or threads. Export it."
            )
        require_paddle_for(source)
    with request.as_guest():
        return open_model(request, runtime, options).predictor()
