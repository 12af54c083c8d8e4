# A sentiment classifier for English that needs no training:
#   ppcore infer -c distilbert_sst2 --infer_text "A warm and funny film."
_BASE_: [distilbert_finetune.yml]

weights: hf://distilbert/distilbert-base-uncased-finetuned-sst-2-english@714eb0fa89d2f80546fda750413ed43d93601a13
