"""Against what `transformers` computed: see record_references.py."""

import json

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file, save_file

import ppcore
from ppcore.cli.main import main
from ppcore.errors import UserError

MODELS = [f"{a}For{b}" for a in ("Bert", "DistilBert") for b in ("SequenceClassification", "MaskedLM")]


def assert_matches_reference(model, folder, batches=(slice(None),)):
    recorded = json.loads((folder / "expected.json").read_text("utf-8"))
    for cases in (recorded[rows] for rows in batches):
        batch = model.processor.preprocess(cases)
        for case, ids, logits in zip(cases, batch["input_ids"], model.backend(batch)["logits"], strict=True):
            length = len(case["ids"])
            assert ids[:length].tolist() == case["ids"]
            ours = logits if logits.ndim == 1 else logits[:length, ::9]
            np.testing.assert_allclose(ours, case["logits"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", MODELS)
def test_ids_and_logits_match_in_a_padded_batch(references, name):
    assert_matches_reference(ppcore.load(references / name), references / name)


@pytest.mark.parametrize(("name", "opset"), list(zip(MODELS, (17, 13, 14, 17), strict=True)))
def test_pytorch_to_onnx_is_one_command(references, tmp_path, name, opset):
    command = ["export", "--weights", references / name, "--output_dir", tmp_path, "--opset", opset]
    assert not main(list(map(str, command)))

    graph = onnx.load(tmp_path / name / "model.onnx")
    axes = {
        value.name: [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in (*graph.graph.input, *graph.graph.output)
    }
    inputs = ["input_ids", "attention_mask", *["token_type_ids"] * name.startswith("Bert")]
    logits = ["batch_size", "sequence", 100] if "Masked" in name else ["batch_size", 3]
    assert axes == {**{key: ["batch_size", "sequence"] for key in inputs}, "logits": logits}
    assert graph.opset_import[0].version == opset
    assert_matches_reference(ppcore.load(tmp_path / name), references / name, (slice(1), slice(3), slice(7)))


def test_the_first_published_layout_loads(references, copied):
    """vocab.txt alone, TensorFlow's names for the norms, and tensors that no head uses."""
    folder = copied("BertForMaskedLM")
    vocabulary = json.loads((folder / "tokenizer.json").read_text("utf-8"))["model"]["vocab"]
    (folder / "vocab.txt").write_bytes("".join(f"{token}\r\n" for token in vocabulary).encode())
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).unlink()
    tensors = {
        name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta"): array
        for name, array in load_file(folder / "model.safetensors").items()
    }
    spare = ["bert.pooler.dense.bias", "cls.seq_relationship.weight", "bert.embeddings.position_ids"]
    save_file(tensors | {name: np.zeros(2) for name in spare}, folder / "model.safetensors")
    assert_matches_reference(ppcore.load(folder), folder)


def test_masks_are_filled_with_the_likeliest_tokens(references):
    model = ppcore.load(references / "DistilBertForMaskedLM")
    text = "the [MASK] is [MASK]."
    logits = model.backend(model.processor.preprocess([{"text": text}]))["logits"][0]
    fills = model.predict(text)
    assert fills.tokens[:, 0].tolist() == [
        model.processor.tokenizer.tokens[i] for i in logits[[2, 4]].argmax(1)
    ]
    assert fills.scores.shape == (2, 5)
    with pytest.raises(UserError, match=r"has no \[MASK\] in its first 24 tokens"):
        model.predict("a " * 30 + "[MASK]")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"config": {"model_type": "roberta"}}, "model_type is roberta"),
        ({"config": {"position_embedding_type": "relative_key"}}, "supports only absolute"),
        ({"config": {"problem_type": "multi_label_classification"}}, "problem_type"),
        ({"config": {"vocab_size": 50}}, "100 tokens, but its encoder has rows for 50"),
        ({"tokenizer_config": {"tokenizer_class": "XLMRobertaTokenizer"}}, "only BERT's WordPiece"),
    ],
)
def test_a_model_that_would_run_wrongly_is_refused(copied, changes, message):
    with pytest.raises(UserError, match=message):
        ppcore.load("bert_finetune", {"weights": str(copied("BertForSequenceClassification", **changes))})


def test_an_encoder_without_a_classifier_is_not_evaluated_with_a_random_one(references):
    with pytest.raises(UserError, match=r"(?s)pretrain_weights to fine-tune.*classifier\.weight"):
        ppcore.load("bert_finetune", {"weights": str(references / "BertForMaskedLM")})


def test_build_model_takes_its_shape_from_the_checkpoint(references):
    config = ppcore.load_config("bert_finetune", {"weights": str(references / MODELS[2])})
    model = ppcore.build_model(config)
    assert (model.encoder.family, model.classifier.weight.shape) == ("distilbert", [8, 3])


def test_the_published_sentiment_model():
    """The figures are those of `transformers`. benchmarks/text_parity.py compares all of SST-2."""
    model = ppcore.load("distilbert_sst2")
    assert model.processor.tokenizer.encode("hello bert[unused17]").ids.tolist() == [
        101,
        7592,
        14324,
        18,
        102,
    ]
    assert len(model.processor.tokenizer.tokens) == 30522
    logits = model.backend(model.processor.preprocess([{"text": "one long string of cliches ."}]))["logits"]
    np.testing.assert_allclose(logits, [[4.70326, -3.78652]], atol=1e-4)
    assert model.predict("one long string of cliches .").label == "NEGATIVE"
