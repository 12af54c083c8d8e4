"""Copying a run's settings, curves and results to MLflow."""

import json
import logging
import os
import re
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from ppcore.config import Config
from ppcore.config.leaves import leaves
from ppcore.config.node import Node
from ppcore.engine.run_folder import RunFolder
from ppcore.engine.trainer import Callback, Trainer
from ppcore.errors import RunError, UserError, missing_extra
from ppcore.files import shown_path

log = logging.getLogger(__name__)

_RESULTS = ("metrics.json", "report.html", "label_mistakes.csv")
_LINES_SENT = "ppcore.lines_sent"
_SECONDS_BETWEEN_SENDS = 10
_LONGEST_KEY, _LONGEST_VALUE = 250, 6000  # MLflow's limits


class MLflowLog(Callback):
    """Follows `metrics.jsonl`. Enter it around the run, so that it can add the results and how the run ended.

    The store is MLflow's own choice: `MLFLOW_TRACKING_URI`, or else `mlflow.db` in the working folder.
    """

    def __init__(self, config: Config, folder: RunFolder, results: Path) -> None:
        self.config = Config(
            Node.of(_without_full_paths(config.root.plain()), config.root.origin), config.name
        )
        self.folder, self.results = folder, results
        self.run_id = ""  # until the run has begun
        self._lines_sent: int | None = None  # None until the run has begun
        self._next_send = 0.0
        self._sender = ThreadPoolExecutor(1, "ppcore-mlflow")  # so that no step waits for the store
        self._sending: Future[None] | None = None
        self._has_warned = False

    def __enter__(self) -> Self:
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")  # its own seven take four minutes
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")
        try:
            import mlflow
        except ModuleNotFoundError:
            raise missing_extra("MLflow", "mlflow") from None
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "ppcore"
        with _explained():
            self._client = mlflow.MlflowClient()
            known = self._client.get_experiment_by_name(name)
            self._experiment_id = known.experiment_id if known else self._client.create_experiment(name)
        return self

    def before_run(self, trainer: Trainer) -> None:
        self.begin()

    def begin(self) -> None:
        from mlflow.entities import Param

        settings = {_key(key): _value(value) for key, value in leaves(self.config).items()}
        with _explained():
            # MLflow's parameters cannot change, so a run that resumes with other settings is a new one there.
            found = self.run_id and self._client.search_runs(
                [self._experiment_id], f"run_id = '{self.run_id}'"
            )
            if found and found[0].data.params == settings:
                run = found[0]
                self._client.update_run(run.info.run_id, "RUNNING")
            else:
                tags = {"ppcore.folder": shown_path(self.folder.path)}
                run = self._client.create_run(self._experiment_id, tags=tags, run_name=self.config.name)
                self._client.log_batch(run.info.run_id, params=[Param(*pair) for pair in settings.items()])
        self.run_id, self._started = run.info.run_id, run.info.start_time
        self._lines_sent = int(run.data.tags.get(_LINES_SENT, 0))
        log.info("Logging to the MLflow run %s.", self.run_id)

    def after_step(self, trainer: Trainer) -> None:
        if time.monotonic() >= self._next_send and (self._sending is None or self._sending.done()):
            self._next_send = time.monotonic() + _SECONDS_BETWEEN_SENDS
            self._sending = self._sender.submit(self._sparing_the_run()(self._send_curves))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._sender.shutdown()
        if self._lines_sent is None:
            return
        self._has_warned = False  # what fails now stays unsent
        results = [] if error else [self.results / name for name in _RESULTS]
        was_stopped = isinstance(error, RunError | KeyboardInterrupt)
        with self._sparing_the_run():
            self._send_curves()
            self._client.log_text(self.run_id, self.config.to_yaml(), "config.yml")
            for file in filter(Path.is_file, results):
                self._client.log_artifact(self.run_id, str(file))
        with self._sparing_the_run():
            self._client.set_terminated(
                self.run_id, "KILLED" if was_stopped else "FAILED" if error else "FINISHED"
            )

    def _send_curves(self) -> None:
        from mlflow.entities import Metric, RunTag

        lines = self.folder.metrics.read_text(encoding="utf-8").split("\n")[:-1]  # the last is not yet whole
        records = list(map(json.loads, lines[self._lines_sent :]))
        metrics = [
            Metric(_key(name), value, self._started + round(1000 * record["time"]), record["step"])
            for record in records
            for name, value in record.items()
            if name not in ("step", "time")
        ]
        if records:
            self._client.log_batch(self.run_id, metrics, tags=[RunTag(_LINES_SENT, str(len(lines)))])
            self._lines_sent = len(lines)

    @contextmanager
    def _sparing_the_run(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each kind of store has its own, and none is worth hours of training
            if not self._has_warned:
                log.warning(
                    "MLflow could not be written to (%s). All of it is in %s.", error, self.folder.path
                )
            self._has_warned = True

    def state(self) -> dict[str, Any]:
        return {"run_id": self.run_id}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.run_id = state["run_id"]


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each kind of store has its own
        raise UserError(
            f"MLflow cannot be used ({error}). Check MLFLOW_TRACKING_URI, or pass -o use_mlflow=false."
        ) from None


def _without_full_paths(value: Any) -> Any:
    """A store is read by others, who should not learn how this machine is laid out."""
    if isinstance(value, dict):
        return {key: _without_full_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_full_paths, value))
    is_full = isinstance(value, str | Path) and Path(value).is_absolute() and len(Path(value).parts) > 1
    return shown_path(value) if is_full else value


def _key(name: str) -> str:
    """MLflow takes a key for a path of plain characters. Others, as in a class's name, go by their codes."""
    kind, slash, rest = name.partition("/")

    def coded(text: str, allowed: str) -> str:
        return re.sub(rf"[^\w {allowed}-]", lambda match: f"_{ord(match[0]):x}", text)

    return (coded(kind, ".") + slash + coded(rest, ""))[:_LONGEST_KEY]


def _value(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:_LONGEST_VALUE]
