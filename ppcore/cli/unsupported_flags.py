"""PaddleDetection's flags that ppcore has no use for: accepted where harmless, refused where not."""

import argparse
import sys
from collections.abc import Sequence

from ppcore.errors import UserError

_NO_VDL = "drawings go to --output_dir"
_HARMLESS = {
    "train": {
        "--use_wandb": "use metrics.jsonl, --use_vdl or --use_mlflow",
        "--profiler_options": "--profile times a run",
        "--to_static": "training is eager",
    },
    "eval": {"--amp": "scores are computed in float32"},
    "infer": {
        "--use_vdl": _NO_VDL,
        "--vdl_log_dir": _NO_VDL,
        "--rtn_im_file": "each row of bbox.json has its image's `file_name`",
    },
}
_NO_PROPOSALS = "it serves SNIPER, which ppcore lacks. For small objects, train -c quick"
_REFUSED = {
    "train": {
        "--save_prediction_only": "training always scores. Use `ppcore eval --save_prediction_only`",
        "--save_proposals": _NO_PROPOSALS,
        "--proposals_path": _NO_PROPOSALS,
    },
    "eval": {"--bias": "ppcore adds no pixel to the width and height of a box. Leave it out"},
    "infer": {"--do_eval": "infer reads no labels. Score the model with `ppcore eval`"},
}


def without_unsupported_flags(argv: Sequence[str]) -> Sequence[str]:
    """Answer any such flags of a command line that starts with its verb, and return the rest of it."""
    if not argv or argv[0] not in _HARMLESS:
        return argv
    harmless, refused = _HARMLESS[argv[0]], _REFUSED[argv[0]]
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in (*harmless, *refused):
        parser.add_argument(flag, dest=flag, nargs="?", const="true", default="false")
    values, others = parser.parse_known_args(argv)
    for flag, value in vars(values).items():
        if value.lower() in ("false", "0"):
            continue
        if flag in refused:
            raise UserError(f"{flag} is not here: {refused[flag]}.")
        print(f"Warning: {flag} has no effect: {harmless[flag]}.", file=sys.stderr)
    return others
