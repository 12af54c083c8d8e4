"""What a text model's checkpoint says about its encoder, its tokenizer and its classes."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ppcore.errors import UserError
from ppcore.files import read_bytes
from ppcore.weights.fetch import HUB_PREFIX, AbsentError, DownloadError, fetch
from ppcore.weights.files import read_description

# ppcore's name for each setting, then BERT's and DistilBERT's.
_SETTINGS = {
    "vocab_size": ("vocab_size", "vocab_size"),
    "hidden_size": ("hidden_size", "dim"),
    "num_layers": ("num_hidden_layers", "n_layers"),
    "num_heads": ("num_attention_heads", "n_heads"),
    "intermediate_size": ("intermediate_size", "hidden_dim"),
    "max_positions": ("max_position_embeddings", "max_position_embeddings"),
    "num_segments": ("type_vocab_size", ""),
    "act": ("hidden_act", "activation"),
    "dropout": ("hidden_dropout_prob", "dropout"),
    "attention_dropout": ("attention_probs_dropout_prob", "attention_dropout"),
    "norm_epsilon": ("layer_norm_eps", ""),
}
_FAMILIES = ("bert", "distilbert")
_ONLY = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "tie_word_embeddings": True,
    "problem_type": "single_label_classification",
}
_WORDPIECE_CLASSES = ("BertTokenizer", "DistilBertTokenizer", "PreTrainedTokenizer", "TokenizersBackend")


def describe_text_model(location: str) -> dict[str, Any]:
    """The facts `encoder` and `tokenizer`, and `class_names` if the model is a classifier.

    They come from a ppcore checkpoint's own description, or from the files beside PyTorch weights.
    """
    folder = ModelFolder(location)
    if folder.facts:
        if "tokenizer" not in folder.facts:
            raise UserError(f"{location}: is not a text model. Name a BERT or DistilBERT checkpoint.")
        return folder.facts
    config = folder.json("config.json", required=True)
    encoder = _encoder(config, f"{folder.base}/config.json")
    facts: dict[str, Any] = {
        "encoder": encoder,
        "tokenizer": _tokenizer(folder, encoder.get("vocab_size", 0)),
    }
    if _has_head(config, "ForSequenceClassification"):
        names = config.get("id2label") or {i: f"LABEL_{i}" for i in range(config.get("num_labels", 2))}
        facts["class_names"] = [str(names[key]) for key in sorted(names, key=int)]
    return facts


def shipped_config_for(location: str) -> str | None:
    """The shipped config that runs these PyTorch weights, if they are a text model's or OWL-ViT's."""
    config = ModelFolder(location).json("config.json")
    if config.get("model_type") == "owlvit":
        return "owlvit_b32"
    if config.get("model_type") not in _FAMILIES:
        return None
    return "bert_finetune" if _has_head(config, "ForSequenceClassification") else "bert_mlm"


def _has_head(config: Mapping[str, Any], suffix: str) -> bool:
    return any(name.endswith(suffix) for name in config.get("architectures") or ())


class ModelFolder:
    """The files that lie beside a weights file, on the disk, at a URL or on the Hub."""

    def __init__(self, location: str) -> None:
        self.facts: dict[str, Any] = {}
        self.is_remote = "://" in location
        if location.startswith(HUB_PREFIX) and location.count("/") <= 3:
            self.base = location
            return
        path = fetch(location)
        self.base = location.rpartition("/")[0] if self.is_remote else str(path.parent)
        self.facts = read_description(path).get("facts", {})

    def text(self, name: str, *, required: bool = False) -> str:
        try:
            path = fetch(f"{self.base}/{name}") if self.is_remote else Path(self.base, name)
        except DownloadError as error:
            if required or not isinstance(error, AbsentError):  # a default might be the wrong setting
                raise UserError(f"{error} Fetch the model's folder another way, and name that.") from None
            return ""
        if not path.is_file():
            if required:
                raise UserError(f"{path}: is missing. Keep the whole folder that save_pretrained wrote.")
            return ""
        try:
            return read_bytes(path).decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeError:
            raise UserError(f"{path}: is not UTF-8. Copy the model's own file again.") from None

    def json(self, name: str, *, required: bool = False) -> dict[str, Any]:
        try:
            value = json.loads(self.text(name, required=required) or "{}")
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            raise UserError(f"{self.base}/{name}: is not a JSON object. Copy the model's own file again.")
        return value


def _encoder(config: Mapping[str, Any], place: str) -> dict[str, Any]:
    family = config.get("model_type", "bert")  # the first checkpoints do not say
    if family not in _FAMILIES:
        raise UserError(f"{place}: model_type is {family}. ppcore's text models are bert and distilbert.")
    for key, only in _ONLY.items():
        if config.get(key) not in (None, only):
            raise UserError(f"{place}: {key} is {config[key]}, but ppcore supports only {only}.")
    names = {ours: theirs[_FAMILIES.index(family)] for ours, theirs in _SETTINGS.items()}
    return {"family": family} | {ours: config[theirs] for ours, theirs in names.items() if theirs in config}


def _tokenizer(folder: ModelFolder, vocab_size: int) -> dict[str, Any]:
    config = folder.json("tokenizer_config.json")
    if not (kind := config.get("tokenizer_class") or "BertTokenizer").startswith(_WORDPIECE_CLASSES):
        raise UserError(f"{folder.base}: its tokenizer is a {kind}, but ppcore has only BERT's WordPiece.")
    listed = folder.text("vocab.txt").removesuffix("\n")
    tokens = dict(enumerate(listed.split("\n"))) if listed else {}
    added = [{**token, "id": int(key)} for key, token in config.get("added_tokens_decoder", {}).items()]
    if len(tokens) < max(vocab_size, 1) and (whole := folder.json("tokenizer.json", required=not tokens)):
        if whole.get("model", {}).get("type", "WordPiece") != "WordPiece":
            raise UserError(f"{folder.base}/tokenizer.json: is not BERT's WordPiece, the only kind here.")
        tokens = {index: token for token, index in whole["model"]["vocab"].items()}
        added = whole.get("added_tokens", added)
        config = {"do_lower_case": (whole.get("normalizer") or {}).get("lowercase"), **config}
    tokens |= {token["id"]: token["content"] for token in added}

    lower_case = config.get("do_lower_case")
    return {
        "vocabulary": "\n".join(tokens.get(index, "") for index in range(max(tokens) + 1)),
        "lower_case": "A" not in tokens.values() if lower_case is None else lower_case,
        "strip_accents": config.get("strip_accents"),
        "split_chinese": config.get("tokenize_chinese_chars", True),
        "reserved_tokens": [token["content"] for token in added if not token.get("normalized")],
        "added_words": [token["content"] for token in added if token.get("normalized")],
    }
