# Fill in a word, or adapt the encoder to unlabelled texts of your own:
#   ppcore infer -c bert_mlm --infer_text "Paris is the [MASK] of France."
#   ppcore train -c bert_mlm --data texts.txt --eval
_BASE_: [_base_/finetune.yml]

architecture: MaskedLanguageModel
pretrain_weights: hf://google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594
weights: hf://google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594

TrainReader:
  sample_transforms:
    - MaskTokens: {}
EvalReader:
  batch_size: 4  # each token has a logit for the whole vocabulary
