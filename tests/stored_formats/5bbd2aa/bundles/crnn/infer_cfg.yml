format_version: 1
name: crnn
processor:
  name: LineProcessor
  sample_transforms:
    - name: Decode
    - name: RecResizeImg
      image_shape: [3, 32, 40]
      padding: true
      max_width: 2048
      bgr: false
      standardise: true
  batch_transforms: []
  characters: ['0', '1', '7']
inputs:
  image:
    dtype: float32
    shape: [batch, 3, 32, width]
outputs:
  probabilities:
    dtype: float32
    shape: [batch, steps, 4]
takes:
  kind: image
task:
  name: LineRecognitionTask
  max_text_length: 25
facts:
  class_names: ['0', '1', '7']
  ctc_steps: 10
  learnt_from:
    name: list.txt
    checksum: 2415859689
batch_size: 1
eval_batch_size: 32
datasets:
  EvalDataset:
    name: SimpleDataSet
    label_file_list: data/lines/list.txt
    split: unseen
files: [model.json, model.onnx, model.pdiparams]
checks:
  model.onnx: relative error 4e-07
  model.json: relative error 7e-07
written_by: ppcore 0.1.0
