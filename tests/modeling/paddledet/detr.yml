# A small DETR without dropout, which both frameworks can read.
architecture: DETR
num_classes: 5
hidden_dim: 64
DETR: {backbone: ResNet, transformer: DETRTransformer, detr_head: DETRHead}
ResNet: {depth: 18, return_idx: [3], lr_mult_list: [0.0, 0.1, 0.1, 0.1]}
DETRTransformer: {num_queries: 20, nhead: 4, num_encoder_layers: 2, num_decoder_layers: 3, dim_feedforward: 96, dropout: 0.0}
