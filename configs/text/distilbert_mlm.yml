# As bert_mlm, with half the layers.
_BASE_: [bert_mlm.yml]

pretrain_weights: hf://distilbert/distilbert-base-uncased@12040accade4e8a0f71eabdb258fecc2e7e948be
weights: hf://distilbert/distilbert-base-uncased@12040accade4e8a0f71eabdb258fecc2e7e948be
