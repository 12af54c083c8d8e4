"""The model config that each of PaddleDetection's slim files is for. It imports neither program."""

_FILES = {
    "faster_rcnn/faster_rcnn_r50_fpn_1x_coco": "faster_rcnn_r50_fpn_prune_fpgm",
    "gfl/gfl_r18vd_1x_coco": "gfl_ld_distill",
    "gfl/gfl_r50_fpn_1x_coco": "gfl_r101vd_fpn_coco_distill_cwd",
    "keypoint/tiny_pose/tinypose_128x96": "tinypose_128x96_ptq tinypose_qat",
    "mask_rcnn/mask_rcnn_r50_fpn_1x_coco": "mask_rcnn_r50_fpn_1x_coco_ptq mask_rcnn_r50_fpn_1x_qat",
    "mot/mcfairmot/mcfairmot_hrnetv2_w18_dlafpn_30e_576x320_visdrone": "mcfairmot_ptq",
    "picodet/legacy_model/picodet_m_320_coco": (
        "picodet_m_unstructured_prune_75 picodet_m_unstructured_prune_85"
    ),
    "picodet/legacy_model/picodet_s_320_coco": "ofa_picodet_demo picodet_s_ptq picodet_s_quant",
    "picodet/picodet_s_416_coco_lcnet": "picodet_s_416_lcnet_quant",
    "ppyolo/ppyolo_mbv3_large_coco": (
        "ppyolo_mbv3_large_prune_fpgm ppyolo_mbv3_large_ptq ppyolo_mbv3_large_qat"
    ),
    "ppyolo/ppyolo_r50vd_dcn_1x_coco": "ppyolo_r50vd_dcn_ptq ppyolo_r50vd_prune_fpgm ppyolo_r50vd_qat_pact",
    "ppyolo/ppyolov2_r50vd_dcn_365e_coco": "ppyolov2_r50vd_dcn_qat",
    "ppyoloe/distill/ppyoloe_plus_crn_l_80e_coco_distill": "ppyoloe_plus_distill_x_distill_l",
    "ppyoloe/distill/ppyoloe_plus_crn_m_80e_coco_distill": "ppyoloe_plus_distill_l_distill_m",
    "ppyoloe/distill/ppyoloe_plus_crn_s_80e_coco_distill": "ppyoloe_plus_distill_m_distill_s",
    "ppyoloe/ppyoloe_crn_l_300e_coco": "ppyoloe_l_qat",
    "ppyoloe/ppyoloe_crn_s_300e_coco": "ppyoloe_crn_s_300e_coco_ptq",
    "retinanet/retinanet_r50_fpn_2x_coco": (
        "retinanet_resnet101_coco_distill retinanet_resnet101_coco_distill_cwd"
    ),
    "ssd/ssd_mobilenet_v1_300_120e_voc": "ssd_mobilenet_v1_qat",
    "yolov3/yolov3_darknet53_270e_coco": "yolov3_darknet53_ptq yolov3_darknet_prune_fpgm yolov3_darknet_qat",
    "yolov3/yolov3_mobilenet_v1_270e_coco": (
        "yolov3_mobilenet_v1_coco_distill yolov3_mobilenet_v1_coco_distill_prune yolov3_mobilenet_v1_qat"
    ),
    "yolov3/yolov3_mobilenet_v1_270e_voc": (
        "yolov3_mobilenetv1_prune_qat yolov3_prune_fpgm yolov3_prune_l1_norm"
    ),
    "yolov3/yolov3_mobilenet_v3_large_270e_coco": "yolov3_mobilenet_v3_qat",
}
MODEL_OF = {stem: f"{model}.yml" for model, stems in _FILES.items() for stem in stems.split()}

PRUNING = (
    "faster_rcnn_r50_fpn_prune_fpgm",
    "ppyolo_mbv3_large_prune_fpgm",
    "ppyolo_r50vd_prune_fpgm",
    "yolov3_darknet_prune_fpgm",
    "yolov3_prune_fpgm",
)
"""One file for each network whose layers such a file names by number."""
