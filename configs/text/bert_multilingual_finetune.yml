# Classify texts in Chinese, or in any of about a hundred other languages:
#   ppcore train -c bert_multilingual_finetune --data 评论.csv --eval
_BASE_: [bert_finetune.yml]

pretrain_weights: hf://google-bert/bert-base-multilingual-cased@3f076fdb1ab68d5b2880cb87a0886f315b8146f8

# The token embeddings are half of the weights, and most belong to other languages.
freeze: encoder.word_embeddings
