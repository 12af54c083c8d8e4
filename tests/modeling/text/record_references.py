"""Writes tests/modeling/text/references/: four tiny random models and what `transformers` computes for them.

Run it in an environment with torch and transformers; the tests need neither.
"""

import json
import string
from pathlib import Path

import torch
import transformers as hf

FOLDER = Path(__file__).parent / "references"
WORDS = "the a is of film good bad very not hello bert cafe play ##ing ##s 中 文 好 坏"
VOCABULARY = [
    "[PAD]",
    *(f"[unused{n}]" for n in range(20)),
    *["[UNK]", "[CLS]", "[SEP]", "[MASK]", "[unused100]", *".,![]"],
    *WORDS.split(),
    *string.ascii_lowercase[1:],
    *(f"##{letter}" for letter in string.ascii_lowercase if letter != "s"),
]
MAX_LENGTH = 24
TEXTS = [
    ("Hello BERT!", None),
    ("The Café is playing [MASK] films, 中文好", None),
    ("good", "the film is not very [MASK]."),
    ("very " * 30, "bad " * 30),
    ("good " * 20, "bad " * 13),
    ("good " * 3, "bad " * 40),
    ("a " * 40, None),
]
SIZES = {
    "Bert": {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 12},
    "DistilBert": {"dim": 8, "n_layers": 2, "n_heads": 2, "hidden_dim": 12},
}


def record(family, head):
    torch.manual_seed(0)
    config = getattr(hf, f"{family}Config")(
        vocab_size=len(VOCABULARY),
        max_position_embeddings=MAX_LENGTH,
        id2label=dict(enumerate(["bad", "good", "neither"])),
        **SIZES[family],
    )
    model = getattr(hf, f"{family}For{head}")(config).eval()
    for name, parameter in model.named_parameters():
        parameter.data.normal_(float("norm" in name.lower() and name.endswith("weight")), 0.4)
    tokenizer = hf.BertTokenizer(vocab={token: index for index, token in enumerate(VOCABULARY)})
    folder = FOLDER / f"{family}For{head}"
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)

    cases = []
    for text, pair in TEXTS:
        inputs = tokenizer(text, pair, truncation=True, max_length=MAX_LENGTH, return_tensors="pt")
        if family == "DistilBert":
            inputs.pop("token_type_ids", None)
        logits = model(**inputs).logits[0]
        logits = logits if logits.ndim == 1 else logits[:, ::9]
        ids = inputs["input_ids"][0].tolist()
        cases.append(
            {
                "text": text,
                "text_pair": pair,
                "ids": ids,
                "logits": logits.double().round(decimals=6).tolist(),
            }
        )
    (folder / "expected.json").write_text(json.dumps(cases, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    for family in SIZES:
        for head in ("SequenceClassification", "MaskedLM"):
            record(family, head)
