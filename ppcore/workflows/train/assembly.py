"""Building a run's model, loader, optimizer and callbacks from its experiment."""

import copy
import logging
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from paddle import Tensor, nn

from ppcore.data.dataset import Dataset
from ppcore.data.loader import Loader
from ppcore.data.reader import TrainReader
from ppcore.engine.checkpointer import Checkpointer
from ppcore.engine.device import Precision, choose_workers, synchronise_norms
from ppcore.engine.ema import WeightAverage
from ppcore.engine.freezing import Freezer
from ppcore.engine.logs import LossLog, MetricsFile
from ppcore.engine.objective import Supervised
from ppcore.engine.progress import Period, Progress
from ppcore.engine.schedule import LearningRate, RunLength, epochs_for
from ppcore.engine.time_limit import TimeLimit
from ppcore.engine.trainer import Callback, Trainer
from ppcore.engine.validation import Validation
from ppcore.errors import UserError
from ppcore.experiment.core import Experiment
from ppcore.experiment.pretrained import load_pretrained
from ppcore.experiment.recipe import is_same_family
from ppcore.experiment.slim_plan import SlimPlan
from ppcore.kernels import to_device
from ppcore.kernels.capabilities import Device
from ppcore.slim.refitting import samples_to_refit_on
from ppcore.structures import Array, Batch
from ppcore.weights.freeze import Freeze, freeze_patterns, thaw, to_thaw
from ppcore.weights.load import arrays_of
from ppcore.workflows.train.features import FeatureCache, has_fixed_features
from ppcore.workflows.train.scoring import RunScorer
from ppcore.workflows.train.teacher import DistillationSetup

log = logging.getLogger(__name__)

_SHORT_RUN_MINUTES = 10  # under which evaluating on the way would cost too much of the time


def run_length(experiment: Experiment, train_set: Dataset) -> RunLength:
    """How many steps training on this set takes."""
    settings = experiment.settings
    steps_per_epoch = math.ceil(len(_loader(experiment, train_set, epochs=1)) / settings.accumulate_steps)
    if settings.epoch == "auto":
        return RunLength(settings.max_iters or epochs_for(len(train_set)) * steps_per_epoch, steps_per_epoch)
    steps = settings.epoch * steps_per_epoch
    return RunLength(min(steps, settings.max_iters or steps), steps_per_epoch)


def _loader(
    experiment: Experiment, train_set: Dataset, epochs: int, reader: TrainReader | None = None
) -> Loader:
    workers, in_processes = choose_workers(experiment.settings.worker_num, experiment.settings.worker_type)
    return Loader(
        train_set,
        reader or experiment.parts["TrainReader"],
        seed=experiment.settings.seed,
        epochs=epochs,
        workers=workers,
        in_processes=in_processes,
        rank=experiment.ranks.rank,
        world_size=experiment.ranks.size,
    )


class _Learners(nn.Layer):
    """An objective's tensors, with the model's under the names that the optimizer's settings use."""

    def __init__(self, objective: nn.Layer) -> None:
        super().__init__()
        self.objective = objective

    def named_parameters(self, *args: Any, **named: Any) -> Iterator[tuple[str, Tensor]]:
        return ((name.removeprefix("model."), tensor) for name, tensor in self.objective.named_parameters())


class Training:
    """The parts of one run."""

    def __init__(
        self,
        experiment: Experiment,
        examples: Dataset,
        distillation: DistillationSetup | None,
        evaluate: bool,
        pretrained: Mapping[str, Any],
    ) -> None:
        self.experiment, self.ranks, self.settings = experiment, experiment.ranks, experiment.settings
        self.distillation = distillation
        if distillation:
            examples = distillation.add_unlabelled(examples)
        known, classes = (
            facts.get("class_names", ()) for facts in (pretrained.get("facts", {}), experiment.facts)
        )
        self.is_fine_tuning = is_same_family(experiment.config, pretrained) and set(classes) <= set(known)
        self.train_set = experiment.task.for_training(examples, experiment.facts)
        self.scorer = RunScorer(experiment) if evaluate else None
        self.model, self.slim_plan = experiment.build_model(), SlimPlan()
        self.average: WeightAverage | None = None
        self.thawed: list[str] = []  # layers that learn although the model froze them

    def start(self) -> None:
        """Give the model its first weights, and the shape that the slim sections ask for."""
        experiment, parts = self.experiment, self.experiment.parts
        if self.distillation and self.distillation.settings.layers:
            self.distillation.init_from_teacher(self.model)
        else:
            self.model, self.slim_plan, loaded = load_pretrained(experiment, self.model)
            self.thawed = to_thaw(self.model, loaded, experiment.frozen_names(self.model))
        if "Prune" in parts and (parts["Prune"].again or not self.slim_plan.widths):
            batch = next(self._batches(samples_to_refit_on(next(self._batches()))))
            self.slim_plan = self.slim_plan.after_pruning(self.model, batch, parts["Prune"])
        if "Quantize" in parts:
            self.slim_plan, self.model = self.slim_plan.with_rounding(
                self.model, self._batches(), parts["Quantize"]
            )

    def follow(self, slim_plan: SlimPlan) -> None:
        """Take the shape of a checkpoint's model, or of the main rank's, ready for its weights."""
        self.slim_plan, self.model = slim_plan, slim_plan.replay(self.model)

    def thaw(self, paths: list[str]) -> None:
        self.thawed = paths
        thaw(self.model, paths)

    def _batches(self, size: int | None = None) -> Iterator[Batch]:
        """Training batches for dry runs, the same on every rank."""
        reader = copy.copy(self.experiment.parts["TrainReader"])
        reader.batch_size = size or reader.batch_size
        return map(to_device, Loader(self.train_set, reader, seed=self.settings.seed, epochs=1).batches())

    def _objective(self) -> nn.Layer:
        if self.settings.norm_type == "sync_bn" and self.ranks.size > 1:
            if Device.current().has_synchronised_norms and not self.settings.freeze:
                synchronise_norms(self.model)
            else:
                log.warning(
                    "sync_bn needs a device that has it, and no `freeze`, so each rank uses its own "
                    "batch's statistics."
                )
        if self.distillation is None:
            return Supervised(self.model)
        with self.ranks.no_timeout():
            return self.distillation.objective(self.model, next(self._batches()))

    def trainer(self, extra_callbacks: Sequence[Callback], started: float | None) -> Trainer:
        settings, parts = self.settings, self.experiment.parts
        length = run_length(self.experiment, self.train_set)
        reader, schedule = parts["TrainReader"], copy.copy(parts["LearningRate"])
        batch_size = reader.batch_size * settings.accumulate_steps * self.ranks.size
        schedule.scale_to(batch_size)
        self._announce(length, batch_size, schedule)

        objective = self._objective()
        with self.experiment.plans["OptimizerBuilder"].blamed():
            optimizer = parts["OptimizerBuilder"].create(_Learners(objective))
        callbacks = [*self._time_limit(), *extra_callbacks, *self._freezer(), *self._averager()]
        if has_fixed_features(self.experiment, self.model):
            callbacks.insert(0, self._feature_cache())
            reader = TrainReader((), (), reader.batch_size, reader.shuffle, reader.drop_last)
        return Trainer(
            objective,
            _loader(self.experiment, self.train_set, length.epochs, reader),
            optimizer,
            schedule,
            Progress(length, started),
            [*callbacks, *self._reporters(batch_size)],
            ranks=self.ranks,
            precision=Precision(
                settings.amp,
                settings.init_loss_scaling,
                settings.custom_white_list,
                settings.custom_black_list,
            ),
            accumulate=settings.accumulate_steps,
            seed=settings.seed,
            find_unused_parameters=settings.find_unused_parameters,
        )

    def _announce(self, length: RunLength, batch_size: int, schedule: LearningRate) -> None:
        minutes = self.settings.minutes
        span = f"{minutes:g} minutes (" if minutes else f"{length.epochs} epochs ({length.steps} steps, "
        device, ranks = Device.current(), self.ranks.size
        place = f"{ranks} {device.kind} ranks, over {device.collectives}" if ranks > 1 else device
        log.info(
            "Training on %d examples for %sbatch %d) on %s, into %s",
            *(len(self.train_set), span, batch_size),
            *(place, self.experiment.folder.path),
        )
        if self.settings.fleet and self.ranks.size == 1:
            log.warning("fleet is on, but this process is alone. Start it with paddle.distributed.launch.")
        if 2 * schedule.warmup_steps(length) > length.steps:
            log.warning(
                "%s: the warm-up takes %d steps of a run of %d, so the model will learn little. Shorten it "
                "with -o LearningRate.schedulers.LinearWarmup.share=0.05, or train for longer.",
                *(self.experiment.config.origin("LearningRate"), schedule.warmup_steps(length), length.steps),
            )

    def _time_limit(self) -> list[Callback]:
        if not self.settings.minutes:
            return []
        is_capped = any(self.experiment.config.origin(key).is_given for key in ("epoch", "max_iters"))
        time_closing = partial(self.scorer.time_closing, self.model) if self.scorer else float
        return [TimeLimit(60 * self.settings.minutes, time_closing, may_lengthen=not is_capped)]

    def _feature_cache(self) -> FeatureCache:
        cache = FeatureCache(self.experiment, self.model)
        self.train_set = cache.stand_in(self.train_set)
        if self.scorer:
            self.scorer.dataset = cache.stand_in(self.scorer.dataset)
        return cache

    def _freezer(self) -> list[Callback]:
        names = self.experiment.frozen_names(self.model)
        if not names:
            return []
        if all(name in names or p.stop_gradient for name, p in self.model.named_parameters()):
            raise UserError(f"{self.experiment.config.origin('freeze')}: freeze leaves nothing to train.")
        until = self.settings.unfreeze_epoch
        patterns = ", ".join(freeze_patterns(self.settings.freeze))
        log.info("Frozen%s: %s (%d tensors)", f" until epoch {until}" if until else "", patterns, len(names))
        return [Freezer(Freeze(self.model, names), until)]

    def _averager(self) -> list[Callback]:
        settings = self.settings
        if not settings.use_ema:
            return []
        self.average = WeightAverage(
            self.model,
            settings.ema_decay,
            settings.ema_decay_type,
            settings.ema_black_list,
            settings.cycle_epoch,
        )
        return [self.average]

    def _reporters(self, batch_size: int) -> list[Callback]:
        settings, task, folder = self.settings, self.experiment.task, self.experiment.folder
        period: Period = settings.snapshot_epoch
        if period == "auto" and settings.minutes and settings.minutes < _SHORT_RUN_MINUTES:
            period = sys.maxsize
        visualdl_dir = (settings.vdl_log_dir or folder.path / "vdl") if settings.use_vdl else None
        metrics = MetricsFile(folder.metrics, visualdl_dir)
        validation = None
        if self.scorer:
            validation = Validation(
                self.evaluate,
                metrics,
                score=task.selection_score,
                higher_is_better=task.higher_is_better,
                every_epochs=period,
                patience=settings.early_stop_patience,
                scores_start=self.is_fine_tuning,
                prefers_latest=self._outgrows_labeller(self.scorer.dataset),
            )
        checkpointer = Checkpointer(
            folder,
            self._saved_weights,
            self._describe,
            validation,
            every_epochs=period,
            every_minutes=settings.snapshot_minutes,
            keep=settings.keep_checkpoints,
        )
        losses = LossLog(metrics, settings.log_iter, batch_size)
        return [callback for callback in (metrics, losses, validation, checkpointer) if callback]

    def _outgrows_labeller(self, scored: Dataset) -> bool:
        """A run that ends on a person's labels then agrees less with the model that labelled `scored`."""
        ends_on_own = self.experiment.parts["TrainReader"].own_labels_last > 0
        return ends_on_own and self.experiment.task.has_model_labels(scored)

    def _averages(self) -> dict[str, Any]:
        return self.average.averages if self.average else {}

    def evaluate(self) -> dict[str, float]:
        assert self.scorer is not None
        return self.scorer.score(self.model, self._averages())

    def _saved_weights(self) -> dict[str, Array]:
        return arrays_of(self.model) | {name: tensor.numpy() for name, tensor in self._averages().items()}

    def _describe(self) -> dict[str, Any]:
        latest = self.scorer.latest if self.scorer else None
        return {
            **self.experiment.with_facts(latest.facts if latest else {}).describe(),
            **self.slim_plan.describe(),
            **({"thawed": self.thawed} if self.thawed else {}),
        }
