architecture: MLP
MLP: {hidden: [4]}
TrainDataset: {name: CSVDataSet, path: table.csv, split: train}
EvalDataset: {name: CSVDataSet, path: table.csv, split: val}
TrainReader: {batch_size: 8}
OptimizerBuilder: {optimizer: {type: AdamW}}
epoch: 2
use_ema: true
