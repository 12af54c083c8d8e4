format_version: 1
name: housing
processor:
  name: RowProcessor
  numbers:
    a: [-0.20625000000000002, 1.0749578383204927]
    b: [506.0208333333333, 75.15961614660866]
    c: [0.242, 0.9652042961639434]
  gaps: []
  categories:
    town: [north, south]
  targets:
    y: [0.7506875000000001, 1.167106538914543]
inputs:
  features:
    dtype: float32
    shape: [batch, 5]
outputs:
  values:
    dtype: float32
    shape: [batch, 1]
takes:
  kind: row
  example:
    a: -0.20625000000000002
    b: 506.0208333333333
    c: 0.242
    town: north
task:
  name: RegressionTask
facts:
  numbers:
    a: [-0.20625000000000002, 1.0749578383204927]
    b: [506.0208333333333, 75.15961614660866]
    c: [0.242, 0.9652042961639434]
  gaps: []
  categories:
    town: [north, south]
  targets:
    y: [0.7506875000000001, 1.167106538914543]
batch_size: 256
eval_batch_size: 256
datasets:
  EvalDataset:
    name: CSVDataSet
    path: data/table.csv
    split: val
files: [model.json, model.onnx, model.pdiparams]
checks:
  model.onnx: relative error 2e-08
  model.json: relative error 0e+00
written_by: ppcore 0.1.0
