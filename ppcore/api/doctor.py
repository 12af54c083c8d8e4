"""`ppcore.doctor`."""

from dataclasses import dataclass
from importlib.util import find_spec

from ppcore.api.request import verb
from ppcore.errors import UserError
from ppcore.experiment.checked_config import register_all


@dataclass(frozen=True)
class Diagnosis:
    """What `doctor` found. Its text is the whole report."""

    report: str
    healthy: bool  # Paddle, if it is installed, loads, and the steps matched the CPU's

    def __str__(self) -> str:
        return self.report


@verb
def doctor(device: str = "auto") -> Diagnosis:
    """List the versions, devices, providers and what is missing, and try a few training steps.

    Args:
        device: The one to try, such as `gpu:1`. By default it is the one that `train` would take.
    """
    from ppcore.workflows.doctor import installation

    head = [
        f"Versions: {installation.versions()}",
        f"ONNX Runtime's providers: {', '.join(installation.providers())}",
    ]
    found, devices, steps, healthy = _try_paddle(device) if find_spec("paddle") else (None, [], [], True)
    missing = [f"  {line}" for line in installation.missing(found)]
    lacks = (
        ["Missing (run the commands in the ppcore folder):", *missing] if missing else ["Nothing is missing."]
    )
    return Diagnosis("\n".join([*head, *devices, *lacks, *steps]), healthy)


def _try_paddle(name: str) -> tuple[list[object] | None, list[str], list[str], bool]:
    """The accelerators, the lines on the devices and on the steps, and whether all went well."""
    try:
        register_all()
    except (ImportError, OSError) as error:
        return None, [f"Paddle does not load: {error}"], [], False
    from ppcore.engine.device import leaving_paddle_as_found, use_device
    from ppcore.kernels.capabilities import CPU, Device, accelerators
    from ppcore.workflows.doctor.trial import trials

    with leaving_paddle_as_found():
        try:
            chosen = use_device(None if name == "auto" else Device.named(name))
        except ValueError as error:
            raise UserError(f"--device: {error}") from None
        done = trials(chosen)
    devices = ["Devices:", *(f"  {each}: {', '.join(each.abilities)}" for each in (CPU, *accelerators()))]
    steps = ["Training steps:", *(f"  {trial.name}: {trial.outcome}" for trial in done)]
    return [*accelerators()], devices, steps, all(trial.passed for trial in done)
