format_version: 1
name: bert_mlm
processor:
  name: MaskFillProcessor
  tokenizer:
    name: WordPiece
    vocabulary: "[PAD]\n[unused0]\n[unused1]\n[unused2]\n[unused3]\n[unused4]\n[unused5]\n[unused6]\n[unused7]\n[unused8]\n[unused9]\n[unused10]\n[unused11]\n[unused12]\n[unused13]\n[unused14]\n[unused15]\n[unused16]\n[unused17]\n[unused18]\n[unused19]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n[unused100]\n.\n,\n!\n[\n]\nthe\na\nis\nof\nfilm\ngood\nbad\nvery\nnot\nhello\nbert\ncafe\nplay\n##ing\n##s\n\u4E2D\n\u6587\n\u597D\n\u574F\nb\nc\nd\ne\nf\ng\nh\ni\nj\nk\nl\nm\nn\no\np\nq\nr\ns\nt\nu\nv\nw\nx\ny\nz\n##a\n##b\n##c\n##d\n##e\n##f\n##g\n##h\n##i\n##j\n##k\n##l\n##m\n##n\n##o\n##p\n##q\n##r\n##t\n##u\n##v\n##w\n##x\n##y\n##z"
    lower_case: true
    strip_accents: null
    split_chinese: true
    reserved_tokens: ['[PAD]', '[UNK]', '[CLS]', '[SEP]', '[MASK]']
    added_words: []
    max_length: 24
  top_k: 5
inputs:
  input_ids:
    dtype: int64
    shape: [batch_size, sequence]
  attention_mask:
    dtype: int64
    shape: [batch_size, sequence]
  token_type_ids:
    dtype: int64
    shape: [batch_size, sequence]
outputs:
  logits:
    dtype: float32
    shape: [batch_size, sequence, 100]
takes:
  kind: text
  example: 'A [MASK] of tea.'
task:
  name: MaskedLanguageTask
facts:
  encoder:
    family: bert
    vocab_size: 100
    hidden_size: 8
    num_layers: 2
    num_heads: 2
    intermediate_size: 12
    max_positions: 24
    num_segments: 2
    act: gelu
    dropout: 0.1
    attention_dropout: 0.1
    norm_epsilon: 1.0e-12
  tokenizer:
    vocabulary: "[PAD]\n[unused0]\n[unused1]\n[unused2]\n[unused3]\n[unused4]\n[unused5]\n[unused6]\n[unused7]\n[unused8]\n[unused9]\n[unused10]\n[unused11]\n[unused12]\n[unused13]\n[unused14]\n[unused15]\n[unused16]\n[unused17]\n[unused18]\n[unused19]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n[unused100]\n.\n,\n!\n[\n]\nthe\na\nis\nof\nfilm\ngood\nbad\nvery\nnot\nhello\nbert\ncafe\nplay\n##ing\n##s\n\u4E2D\n\u6587\n\u597D\n\u574F\nb\nc\nd\ne\nf\ng\nh\ni\nj\nk\nl\nm\nn\no\np\nq\nr\ns\nt\nu\nv\nw\nx\ny\nz\n##a\n##b\n##c\n##d\n##e\n##f\n##g\n##h\n##i\n##j\n##k\n##l\n##m\n##n\n##o\n##p\n##q\n##r\n##t\n##u\n##v\n##w\n##x\n##y\n##z"
    lower_case: true
    strip_accents: null
    split_chinese: true
    reserved_tokens: ['[PAD]', '[UNK]', '[CLS]', '[SEP]', '[MASK]']
    added_words: []
    max_length: 24
  learnt_from:
    name: texts.tsv
    checksum: 3057027556
batch_size: 4
eval_batch_size: 4
datasets:
  EvalDataset:
    name: TextDataSet
    path: data/texts.tsv
    split: unseen
files: [model.json, model.onnx, model.pdiparams, tokenizer.json]
checks:
  model.onnx: relative error 1e-06
  model.json: relative error 0e+00
written_by: ppcore 0.1.0
