# As distilbert_finetune, with twice the layers, and with embeddings that learn.
_BASE_: [_base_/finetune.yml]

architecture: SequenceClassifier
pretrain_weights: hf://google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594

LearningRate:
  base_lr: 3.0e-5
