"""Flags follow from a function's signature and docstring."""

import argparse
import inspect
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pytest

import ppcore
from ppcore.cli.flags import add_flags
from ppcore.cli.main import build_parser, main
from ppcore.cli.verbs import VERBS
from ppcore.processors.options import Search, declared


def parser_of(function):
    add_flags(parser := argparse.ArgumentParser(), function)
    return parser


@pytest.mark.parametrize("verb", VERBS)
def test_every_keyword_is_a_typed_flag_with_help(verb):
    function = VERBS[verb].function
    keywords, actions = inspect.signature(function).parameters, parser_of(function)._actions[1:]
    assert getattr(ppcore, function.__name__) is function
    assert [action.dest for action in actions] == list(keywords)
    assert [key for key, each in keywords.items() if each.annotation is each.empty] == []
    assert [action.dest for action in actions if not action.help[:1].strip()] == []


@pytest.mark.parametrize("verb", ["infer", "track", "serve", "eval"])
def test_the_prediction_options_reach_a_verb(verb):
    shown = parser_of(VERBS[verb].function).format_help()
    assert [
        name for name in (declared(Search) if verb == "eval" else declared()) if f"--{name} " not in shown
    ] == []


def test_a_new_keyword_needs_nothing_but_its_annotation_and_its_docstring():
    def bake(
        *,
        minutes: float = 5,
        mode: Literal["fan", "grill"] | None = None,
        tins: Sequence[int] = (),
        to: Path | None = None,
    ):
        """Bake.

        Args:
            minutes: How long, at 100% of
                `mode`. In Python, also a wish.
        """

    parser = parser_of(bake)
    parsed = parser.parse_args(shlex.split("--minutes 1.5 --tins 1 2 --mode fan"))
    assert vars(parsed) == {"minutes": 1.5, "tins": [1, 2], "mode": "fan"}
    assert "--minutes X How long, at 100% of --mode. Default: 5. --mode {fan,grill}" in " ".join(
        parser.format_help().split()
    )


@pytest.mark.parametrize(
    ("line", "keywords"),
    [
        (
            "train -c a.yml -o a=1 b=2 --eval --amp --use_vdl False -r 3 --opt c=3 --fleet=true",
            {"config": "a.yml", "overrides": ["a=1", "b=2", "c=3"], "evaluate": True, "amp": True}
            | {"use_vdl": False, "resume": "3", "fleet": True},
        ),
        ("train", {"config": None, "evaluate": False}),
        (
            "eval --json_eval --classwise --data a --data b",
            {"json_eval": "", "classwise": True, "data": ["a", "b"]},
        ),
        (
            "infer --image_size 1 --image_size 64 96 --classes 0 cone",
            {"image_size": [64, 96], "classes": ["0", "cone"]},
        ),
        ("infer --infer_video 0 --threshold 0.2", {"infer_video": "0", "threshold": [0.2]}),
        (
            "serve --provider cuda --provider cpu --plugin a.py b",
            {"providers": ["cuda", "cpu"], "plugin": ["a.py"], "bundle": "b"},
        ),
        ("track --line door=1,2 3,4 --line 5,6,7,8", {"line": ["door=1,2 3,4", "5,6,7,8"]}),
        ("check --json a b --to-coco c", {"json": True, "paths": ["a", "b"], "to_coco": "c"}),
        ("inspect -c quick --config --modules", {"config": "quick", "show_config": True, "modules": []}),
        ("label a --threshold 0.2 cone=0.3", {"photos": "a", "threshold": [0.2, "cone=0.3"]}),
        (
            "distill -c a -t b --teacher_pretrained c --layers 0 2",
            {"config": "a", "teacher_config": "b", "teacher": "c", "layers": [0, 2], "evaluate": False},
        ),
    ],
)
def test_a_command_line_gives_only_the_keywords_that_it_names(line, keywords):
    words = shlex.split(line)
    assert vars(build_parser(words[0]).parse_args(words)) == {"verb": words[0], **keywords}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("infer --treshold 0.3", "unrecognized arguments: --treshold 0.3"),
        ("infer --visualize maybe", "--visualize: takes True or False, not maybe"),
        ("infer --stride two", "--stride: invalid int value: 'two'"),
        ("track --anchor top", "--anchor: invalid choice: 'top'"),
        ("serve", "required: BUNDLE"),
    ],
)
def test_a_bad_command_line_is_named(line, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert message in capsys.readouterr().err
