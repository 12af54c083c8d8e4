format_version: 1
name: quick_cls_n
processor:
  name: ImageClassProcessor
  sample_transforms:
    - name: Decode
    - name: Resize
      target_size: 32
      keep_ratio: false
      interp: 3
    - name: NormalizeImage
      mean: [0.485, 0.456, 0.406]
      std: [0.229, 0.224, 0.225]
      is_scale: true
      norm_type: mean_std
    - name: Permute
  batch_transforms: []
  class_names: [blue, red]
inputs:
  image:
    dtype: float32
    shape: [batch, 3, height, width]
outputs:
  logits:
    dtype: float32
    shape: [batch, 2]
takes:
  kind: image
task:
  name: ImageClassificationTask
facts:
  class_names: [blue, red]
  learnt_from: [-7989135762628486167, -7944594043826750937, -6608362850755398464, -6595439194112046925, -4928891323953788442, -3946162626852684413, -3650992716384414680, -3319368073611562670, -1306368557553741703, -1081569729914866460, -705552184873837219, -503509142331916458, 4166607542140537717, 4973305166743141321, 8018133768388964030, 8756731435425378212]
  split_by: auto
batch_size: 8
eval_batch_size: 8
datasets:
  EvalDataset:
    name: ClassFolder
    path: data/classes
    split: val
files: [model.json, model.onnx, model.pdiparams]
checks:
  model.onnx: relative error 9e-08
  model.json: relative error 9e-08
written_by: ppcore 0.1.0
