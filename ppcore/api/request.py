"""What the verbs share: the keywords that name a model and its data, and the checks of a keyword's value."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from ppcore.compat.slim import with_slim_config
from ppcore.config import Config
from ppcore.config.node import Node, Origin
from ppcore.config.overrides import Overrides, partition
from ppcore.config.plugins import load_plugins
from ppcore.config.reflect import arguments_of
from ppcore.config.registry import registered
from ppcore.console import show_messages
from ppcore.errors import UserError, explaining_os_errors
from ppcore.experiment.checked_config import register_all
from ppcore.experiment.compose import Paths, compose_config
from ppcore.experiment.loaded_model import BundleModel, CheckpointModel
from ppcore.processors.options import Options
from ppcore.processors.transforms import Resize
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import is_bundle, require_paddle_for

if TYPE_CHECKING:
    from ppcore.experiment.core import Experiment

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def verb(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function show its progress, and raise `UserError` for a path that cannot be used."""

    @wraps(function)
    def run(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        show_messages()
        with explaining_os_errors():
            return function(*args, **keywords)

    return run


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

    def as_guest(self) -> AbstractContextManager[None]:
        """A scope after which Paddle, if this model needs it, is as the calling program had it."""
        if self.bundle:
            return nullcontext()
        if self.weights:
            require_paddle_for(self.weights)
        register_all()
        from ppcore.engine.device import leaving_paddle_as_found

        return leaving_paddle_as_found()

    def load_plugins(self) -> None:
        load_plugins([self.plugin] if isinstance(self.plugin, str | os.PathLike) else self.plugin)

    def composed(self, *, trains: bool = False, **flags: Any) -> Config:
        """The config, unchecked. `flags` are top-level settings, or None."""
        register_all()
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

    def experiment(self, *, trains: bool = False, name: str | None = None, **flags: Any) -> "Experiment":
        """The checked config, under the name of its run."""
        config = self.composed(trains=trains, **flags).renamed(name)

        from ppcore.experiment.core import Experiment

        return Experiment(config)

    def model(
        self, runtime: Runtime | None = None, options: Options | None = None, **flags: Any
    ) -> BundleModel | CheckpointModel:
        """The model with its weights loaded, be it a bundle or a checkpoint, and `predict`'s `options`."""
        if self.bundle:
            return self.bundle_model(runtime, options, **flags)
        if self.weights:
            require_paddle_for(self.weights)
        if runtime is not None:
            raise UserError(
                "--backend, --provider and --threads are for bundles. Make one with `ppcore export`."
            )
        request, options = self.sized(options)
        config = request.composed(**flags)
        size = options.get("image_size")
        size = size[0] if isinstance(size, list | tuple) and len(size) == 1 else size
        reads_size = size is not None and _reads_image_size(config)

        from ppcore.experiment.core import Experiment

        experiment = Experiment(config.override({"image_size": size}) if reads_size else config)
        if reads_size and not _resizes(experiment):  # to this config, the key means something of its own
            del options["image_size"]
        return CheckpointModel(experiment, options)

    def bundle_model(
        self, runtime: Runtime | None = None, options: Options | None = None, **flags: Any
    ) -> BundleModel:
        assert self.bundle
        if self.advanced_config:
            raise UserError("--advanced_config has no effect on a bundle. Leave it out.")
        self.load_plugins()
        request, options = self.sized(options)
        return BundleModel(
            self.bundle,
            runtime or Runtime(),
            config=self.config,
            data=self.data,
            overrides=request._split("weights")[1],
            flags=flags,
            options=options,
        )

    def sharing_cores(self, runtime: Runtime | None) -> Runtime | None:
        """For a bundle, a runtime that leaves the cores to other threads between its calls."""
        return replace(runtime or Runtime(), shares_cores=True) if self.bundle else runtime

    def sized(self, options: Options | None = None) -> tuple["Request", Options]:
        """Move -o image_size= from the overrides to `predict`'s options. As ever, it wins over the flag."""
        size, others = self._split("image_size")
        options = options.copy() if options else {}
        if size is not None:
            options["image_size"] = size
        return replace(self, overrides=others), options

    def to_slim(self, name: str | None) -> "Experiment":
        """The experiment of a checkpoint that is to be slimmed, with its facts, under the result's name."""
        if self.bundle:
            raise UserError(
                f"{self.bundle}: is a bundle, which cannot be trained. Pass its checkpoint as --weights."
            )
        request, options = self.sized()
        if options and not _reads_image_size(request.composed()):
            raise UserError(
                "-o image_size: slimming may train, and a checkpoint does not say which of its readers' "
                "sizes follow that key. Add -c with the config that it was trained from."
            )
        source = self.experiment()
        if name is not None:  # unset weights are looked for under the old name
            source = replace(self, weights=source.weights_location).experiment(name=name)
        source.trained_model()
        source.note_training_files()
        return source

    def _split(self, key: str) -> tuple[Any, Overrides]:
        """The value that the overrides give a top-level key, or None, and the other overrides."""
        own, others = partition(self.overrides, [key])
        return Config(Node.of({}, Origin("")), "").with_overrides(own).get(key), others


def _reads_image_size(config: Config) -> bool:
    """Whether the config has that key, as the shipped ones do for their readers, or a plugin shares it."""
    shared = (arguments_of(cls).get("image_size") for cls in registered.values())
    return "image_size" in config or any(argument and argument.shared for argument in shared)


def _resizes(experiment: "Experiment") -> bool:
    readers = (experiment.checked.plans[key] for key in ("EvalReader", "TestReader"))
    has_resize = any(issubclass(plan.cls, Resize) for reader in readers for plan in reader.walk())
    return experiment.task.finds_objects and has_resize


def chosen_runtime(backend: str | None, providers: Sequence[str], threads: int | None) -> Runtime | None:
    """What is to run a bundle, or None if nothing is said of that."""
    if not (backend or providers or threads is not None):
        return None
    names = (providers,) if isinstance(providers, str) else tuple(providers or ())
    return Runtime(backend or Runtime.backend, names, threads)


def require_choice(flag: str, value: object, choices: Collection[object]) -> None:
    if value is not None and value not in choices:
        raise UserError(f"--{flag} is {value}. Choose from {', '.join(map(str, choices))}.")


def require_share(flag: str, value: float | None, *, may_be_one: bool = True) -> None:
    if value is not None and not (0 <= value < 1 or (value == 1 and may_be_one)):
        raise UserError(f"--{flag} takes a number from 0 to {'' if may_be_one else 'below '}1, not {value}.")
