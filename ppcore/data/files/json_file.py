"""JSON with faults that name their line."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ppcore.errors import UserError


def parse_json(text: str, path: Path, object_hook: Callable[[dict[str, Any]], Any] = dict) -> Any:
    """Parse, passing each object through `object_hook`. A key given twice has no one meaning."""

    def from_pairs(pairs: list[tuple[str, Any]]) -> Any:
        record = dict(pairs)
        if len(record) < len(pairs) and (clashes := [key for key, value in pairs if record[key] != value]):
            raise UserError(f"{path}: an object gives '{clashes[0]}' twice, with different values")
        return object_hook(record)

    try:
        return json.loads(text, object_pairs_hook=from_pairs, strict=False)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}:{error.lineno}: is not valid JSON ({error.msg}, column {error.colno})"
        ) from None
    except RecursionError:
        raise UserError(f"{path}: is nested too deeply to be an annotation file") from None
    except ValueError as error:
        raise UserError(f"{path}: is not valid JSON ({error})") from None
