# Classify English texts, or pairs of them:
#   ppcore train -c distilbert_finetune --data reviews.csv --eval
_BASE_: [_base_/finetune.yml]

architecture: SequenceClassifier
pretrain_weights: hf://distilbert/distilbert-base-uncased@12040accade4e8a0f71eabdb258fecc2e7e948be

# A small set sees few of the tokens, and their embeddings are a third of the weights.
freeze: encoder.word_embeddings
