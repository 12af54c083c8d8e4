"""How much the server takes on, and how it says no."""

from dataclasses import dataclass, fields

from ppcore.errors import UserError

MAX_INPUTS = 1000  # in one request


@dataclass(frozen=True)
class Limits:
    """Together they bound the server's memory. `ppcore.serve` explains each."""

    max_batch: int = 8
    max_queue: int = 64
    max_body_mb: float = 32
    max_megapixels: float = 64
    upload_seconds: float = 60
    max_text_mb: float = 1

    def __post_init__(self) -> None:
        for field in fields(self):
            if not 0 < getattr(self, field.name) < float("inf"):
                raise UserError(f"--{field.name} is {getattr(self, field.name)}. Give a number above 0.")


class Refusal(Exception):
    """A request that gets this status, with the message as its `error`."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers
