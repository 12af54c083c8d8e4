"""Finding objects that are named in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from ppcore.config import register
from ppcore.config.plan import Plan
from ppcore.data.classes import Name, listed
from ppcore.data.files.class_names import clean_name
from ppcore.errors import UserError, raise_together
from ppcore.processors.clip_tokens import clip_token_ids
from ppcore.tasks.base import Facts
from ppcore.tasks.detection.task import DetectionTask

PROMPT_THRESHOLD = 0.1
"""OWL-ViT's scores run low."""


def parse_prompts(prompts: str | Sequence[Name]) -> dict[str, str]:
    """Each class's description by its name, from `NAME=a description`. A bare `NAME` has an empty one."""
    described: dict[str, str] = {}
    for prompt in [prompts] if isinstance(prompts, str) else prompts:
        name, equals, text = map(clean_name, str(prompt).partition("="))
        if not name or (equals and not text):
            raise UserError(f"--prompt takes NAME or 'NAME=a description', not {prompt!r}.")
        if name in described:
            raise UserError(f"--prompt names {name} twice. Give each class one description.")
        described[name] = text
    return described


@register
class PromptedDetectionTask(DetectionTask):
    """Object detection by a model that reads its classes' names."""

    takes_prompts = True

    def learn_facts(self, dataset: Any, plans: Mapping[str, Plan]) -> Facts:
        raise UserError(
            "A model that takes prompts is not trained here. To teach it with a few labelled images, "
            "run: ppcore label PHOTOS --examples LABELLED"
        )

    def stated_facts(self, sources: Mapping[str, Any], plans: Mapping[str, Plan]) -> Facts:
        prompts = parse_prompts(plans["architecture"].arguments.get("prompt", ()))
        facts: dict[str, Any] = {"class_names": list(self.class_names or prompts)}
        keys = [key for key in ("EvalDataset", "TrainDataset") if key in sources]
        if keys and not facts["class_names"]:
            dataset = self.load(sources[keys[0]], None)
            facts = {"class_names": list(dataset.class_names), "category_ids": list(dataset.category_ids)}
        if not (names := facts["class_names"]):
            raise UserError('Name what to find, as in: --prompt cone "cube=a purple cube"')
        raise_together(
            f"--prompt describes {name}, but the classes are {listed(names)}. Use one of those names."
            for name in prompts
            if name not in names
        )
        texts = [prompts.get(name) or name.replace("_", " ") for name in names]
        token_ids = _tokenize(texts, plans["settings"])
        return facts | {"prompts": texts, "token_ids": token_ids, "threshold": PROMPT_THRESHOLD}

    def model_settings(self, facts: Facts) -> dict[str, Any]:
        return {"OwlViT.token_ids": facts["token_ids"]}


def _tokenize(texts: Sequence[str], settings: Plan) -> list[list[int]]:
    """By the tokenizer whose files lie beside the weights."""
    from ppcore.weights.text_checkpoint import ModelFolder

    if not (location := settings.arguments.get("weights")):
        raise UserError(
            f"{settings.origin}: names no weights. Pass --weights hf://google/owlvit-base-patch32."
        )
    folder = ModelFolder(location)
    text_config = folder.json("config.json", required=True).get("text_config") or {}
    padding = folder.json("tokenizer_config.json").get("pad_token")
    vocabulary, merges = folder.json("vocab.json", required=True), folder.text("merges.txt", required=True)
    token_ids = clip_token_ids(texts, vocabulary, merges, padding if isinstance(padding, str) else None)
    limit = text_config.get("max_position_embeddings", 16)
    raise_together(
        f"The prompt {text!r} is {len(ids) - 2} tokens long, and the model reads {limit - 2}. Shorten it."
        for text, ids in zip(texts, token_ids, strict=True)
        if len(ids) > limit
    )
    return token_ids
