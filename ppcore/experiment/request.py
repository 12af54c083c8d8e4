"""The keywords that name a model and its data, which all the verbs share."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ppcore.compat.slim import with_slim_config
from ppcore.config import Config
from ppcore.config.loader import find_config
from ppcore.config.node import Node, Origin
from ppcore.config.overrides import Overrides, partition
from ppcore.config.plugins import load_plugins
from ppcore.config.reflect import arguments_of
from ppcore.config.registry import registered
from ppcore.errors import UserError
from ppcore.experiment.checked_config import CheckedConfig, register_all
from ppcore.experiment.compose import Paths, compose_config
from ppcore.experiment.stages import read_pipeline
from ppcore.processors.options import Options
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import is_bundle, require_paddle_for


@dataclass(frozen=True)
class Request:
    """A model and its data, as a user names them."""

    config: Config | str | Path | None = None
    weights: str | Path | None = None
    data: Paths | None = None
    overrides: Overrides | None = None
    advanced_config: str | Path | None = None
    slim_config: str | Path | None = None
    plugin: Paths = ()

    @property
    def bundle(self) -> str | None:
        """The bundle given as `weights` or, as PaddleDetection's users write it, as -o weights=."""
        weights = self._split("weights")[0] or self.weights
        return str(weights) if weights and is_bundle(str(weights)) else None

    @cached_property
    def pipeline(self) -> Config | None:
        """The config of the pipeline that is given as `weights` or as `config`, if one is."""
        weights = self._split("weights")[0] or self.weights
        named, configured = read_pipeline(weights and str(weights)), read_pipeline(self.config)
        if (named and self.config is not None) or (configured and weights):
            raise UserError("A pipeline names its own models. Give it alone, as -c or as --weights.")
        return named or configured

    def as_guest(self) -> AbstractContextManager[None]:
        """A scope after which Paddle, if this model needs it, is as the calling program had it."""
        if self.bundle or self.pipeline:
            return nullcontext()
        if self.weights:
            require_paddle_for(self.weights)
        self.register_modules()
        from ppcore.engine.device import leaving_paddle_as_found

        return leaving_paddle_as_found()

    def register_modules(self) -> None:
        """Import Paddle and fill the registry. That takes seconds, so a mistyped config is refused first."""
        if isinstance(self.config, str | Path) and not self.pipeline:
            find_config(self.config)
        register_all()

    def load_plugins(self) -> None:
        load_plugins([self.plugin] if isinstance(self.plugin, str | os.PathLike) else self.plugin)

    def compose(self, *, trains: bool = False, **flags: Any) -> Config:
        """The config, unchecked. `flags` are top-level settings, or None."""
        if self.pipeline:
            raise UserError(
                f"{self.pipeline.root.origin.source}: is a pipeline, and this takes one model. "
                "Name the config or the weights of one of its stages."
            )
        self.register_modules()
        self.load_plugins()
        base = self.config
        if self.slim_config:
            base = with_slim_config(
                compose_config(base, weights=self.weights), self.slim_config, trains=trains
            )
        return compose_config(
            base,
            overrides=self.overrides,
            flags=flags,
            data=self.data,
            weights=self.weights,
            advanced=self.advanced_config,
        )

    def check(self, *, trains: bool = False, name: str | None = None, **flags: Any) -> CheckedConfig:
        """The checked config, under the name of its run."""
        return CheckedConfig.of(self.compose(trains=trains, **flags).renamed(name))

    def sharing_cores(self, runtime: Runtime | None) -> Runtime | None:
        """For a bundle, a runtime that leaves the cores to other threads between its calls."""
        return replace(runtime or Runtime(), shares_cores=True) if self.bundle else runtime

    def split_off_image_size(self, options: Options | None = None) -> tuple["Request", Options]:
        """Move -o image_size= from the overrides to `predict`'s options. As ever, it wins over the flag."""
        size, others = self._split("image_size")
        options = options.copy() if options else {}
        if size is not None:
            options["image_size"] = size
        return replace(self, overrides=others), options

    def _split(self, key: str) -> tuple[Any, Overrides]:
        """The value that the overrides give a top-level key, or None, and the other overrides."""
        own, others = partition(self.overrides, [key])
        return Config(Node.of({}, Origin("")), "").with_overrides(own).get(key), others


def reads_image_size(config: Config) -> bool:
    """Whether the config has that key, as the shipped ones do for their readers, or a plugin shares it."""
    plugins = (cls for cls in registered.values() if not cls.__module__.startswith("ppcore."))
    shared = (arguments_of(cls).get("image_size") for cls in plugins)
    return "image_size" in config or any(argument and argument.shared for argument in shared)
