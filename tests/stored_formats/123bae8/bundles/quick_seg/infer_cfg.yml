format_version: 1
name: quick_seg
processor:
  name: DetectionProcessor
  sample_transforms:
    - name: Decode
    - name: Resize
      target_size: 96
      keep_ratio: true
      interp: 1
    - name: NormalizeImage
      mean: [0.485, 0.456, 0.406]
      std: [0.229, 0.224, 0.225]
      is_scale: true
      norm_type: mean_std
    - name: Permute
  batch_transforms:
    - name: PadBatch
      pad_to_stride: 32
  find_boxes:
    name: MaskPostProcess
    nms:
      name: MultiClassNMS
      score_threshold: 0.02
      nms_top_k: 1000
      keep_top_k: 100
      nms_threshold: 0.5
      normalized: true
    stride: 4
  class_names: [red, blue]
  threshold: 0.5983286648988724
inputs:
  image:
    dtype: float32
    shape: [batch, 3, height, width]
outputs:
  boxes:
    dtype: float32
    shape: [batch, boxes_1, 4]
  scores:
    dtype: float32
    shape: [batch, scores_1, 2]
  codes:
    dtype: float32
    shape: [batch, codes_1, 44]
  maps:
    dtype: float32
    shape: [batch, 8, maps_2, maps_3]
takes:
  kind: image
task:
  name: DetectionTask
  metric: auto
  map_type: integral
  shape: mask
facts:
  class_names: [red, blue]
  category_ids: [7, 8]
  box_counts:
    red: 12
    blue: 12
  split_by: auto
  recipe:
    - settings:
        image_size: 96
      reason: 'the small objects measure 27 px in photos of 96 px, and 27 px at the input'
    - settings:
        crop_size: 96
      reason: the large objects are 43 px long at the input
    - settings:
        ResNet.freeze_at: -1
      reason: 'with no pretrained weights, every stage must learn'
    - settings:
        Collage.scale: [0.86, 1.16]
        Collage.close_up: 0
      reason: 'within a class, sizes vary by a factor of 1.1'
  threshold: 0.5983286648988724
batch_size: 1
eval_batch_size: 1
datasets:
  EvalDataset:
    name: LabelledFolder
    path: data/bars
    split: val
files: [model.json, model.onnx, model.pdiparams]
checks:
  model.onnx: 'relative error 2e-06; 365 of 365 boxes the same (detections: none, one, many)'
  model.json: 'relative error 2e-06; 365 of 365 boxes the same (detections: none, one, many)'
written_by: ppcore 0.1.0
