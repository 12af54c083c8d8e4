"""Compare ppcore with `transformers` on published models: token ids, logits and SST-2's score.

    python benchmarks/text_parity.py SST2_FOLDER --reference_python ENV/bin/python

ENV is another environment, with torch and transformers.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MODELS = ("distilbert/distilbert-base-uncased", "google-bert/bert-base-uncased")
MULTILINGUAL = "google-bert/bert-base-multilingual-cased"
CHINESE = ["这部电影真好看，我想再看一遍。", "Paddle是[MASK]度学习框架 v3.2"]
COMPARED = 4  # sentences whose logits are compared, but for SST-2's model, where all are
BATCH = 32


def record(sentences: list[str], folder: Path) -> None:
    """In the reference environment. BERT's classifier is new, so it is saved for ppcore to load."""
    import torch
    import transformers as hf

    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    classifier, masked = hf.AutoModelForSequenceClassification, hf.AutoModelForMaskedLM
    new = str(folder / "bert_classifier")
    classifier.from_pretrained(MODELS[1]).save_pretrained(new)
    hf.AutoTokenizer.from_pretrained(MODELS[1]).save_pretrained(new)
    cases = [(SST2, classifier, sentences), (new, classifier, sentences[:COMPARED])]
    cases += [*((name, masked, sentences[:COMPARED]) for name in MODELS), (MULTILINGUAL, masked, CHINESE)]
    index = []
    for number, (name, kind, texts) in enumerate(cases):
        tokenizer, model = hf.AutoTokenizer.from_pretrained(name), kind.from_pretrained(name).eval()
        batches = [
            tokenizer(texts[i : i + BATCH], padding=True, return_tensors="pt")
            for i in range(0, len(texts), BATCH)
        ]
        np.save(
            folder / f"{number}.npy", np.concatenate([model(**batch).logits.numpy() for batch in batches])
        )
        everything = [*sentences, *CHINESE]
        index.append({"name": name, "texts": texts, "ids": tokenizer(everything)["input_ids"]})
    (folder / "index.json").write_text(json.dumps(index))


def compare(sentences: list[str], labels: list[int], folder: Path) -> bool:
    import ppcore
    from ppcore.processors.text import MaskFillProcessor, TextClassProcessor

    agrees = True
    for number, case in enumerate(json.loads((folder / "index.json").read_text())):
        name, texts, expected = case["name"], case["texts"], np.load(folder / f"{number}.npy")
        model = ppcore.load(name if Path(name).is_dir() else f"hf://{name}")
        assert isinstance(model.processor, TextClassProcessor | MaskFillProcessor)
        ids = [model.processor.tokenizer.encode(text).ids.tolist() for text in (*sentences, *CHINESE)]
        same = sum(ours == theirs for ours, theirs in zip(ids, case["ids"], strict=True))
        batches = [
            model.processor.preprocess([{"text": text} for text in texts[i : i + BATCH]])
            for i in range(0, len(texts), BATCH)
        ]
        logits = np.concatenate([model.backend(batch)["logits"] for batch in batches])
        real = batches[0]["attention_mask"] == 1 if logits.ndim == 3 else slice(None)
        error = np.abs(logits - expected)[real].max()
        print(f"{Path(name).name}: ids equal on {same} of {len(ids)} texts; logits differ by {error:.1e}")
        if name == SST2:
            ours, theirs = (np.sum(values.argmax(axis=1) == labels) for values in (logits, expected))
            print(f"  right: ppcore {ours}, transformers {theirs}, of {len(labels)}")
        agrees &= same == len(ids) and bool(error <= 1e-4)
    return agrees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with dev.tsv")
    parser.add_argument("--reference_python", required=True)
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    rows = [line.split("\t") for line in (args.data / "dev.tsv").read_text("utf-8").splitlines()[1:]]
    rows.sort(key=lambda row: -len(row[0]))
    sentences, labels = [row[0] for row in rows], [int(row[1]) for row in rows]
    if args.record:
        record(sentences, args.record)
        return
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([args.reference_python, *sys.argv, "--record", folder], check=True)
        sys.exit(0 if compare(sentences, labels, Path(folder)) else 1)


if __name__ == "__main__":
    main()
