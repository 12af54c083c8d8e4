"""Old (0.x) configs: recognised, never half read, and rewritten with their meaning kept."""

import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.engine.schedule import RunLength
from ppcore.experiment.checked_config import CheckedConfig
from tests.support import metric_lines
from tests.support.outline import outline

READERS = """
TrainReader:
  dataset: !VOCDataSet {dataset_dir: signs, anno_path: train.txt, with_background: false}
  inputs_def: {fields: [image, gt_bbox, gt_class, gt_score]}
  sample_transforms:
    - !DecodeImage {to_rgb: true, with_mixup: true}
    - !MixupImage {alpha: 1.5}
    - !ColorDistort {}
    - !RandomFlipImage {is_normalized: false}
    - !NormalizeBox {}
    - !PadBox {num_max_boxes: 50}
    - !BboxXYXY2XYWH {}
  batch_transforms:
    - !RandomShape {sizes: [64, 96], random_inter: true}
    - !NormalizeImage {std: [0.229, 0.224, 0.225], is_channel_first: false}
    - !Permute {to_bgr: false}
    - !Gt2YoloTarget {downsample_ratios: [32, 16, 8]}
  batch_size: 8
  mixup_epoch: 250
  worker_num: 2
  bufsize: 2
EvalReader:
  dataset: !VOCDataSet {dataset_dir: signs, anno_path: valid.txt, with_background: false}
  sample_transforms:
    - !DecodeImage {}
    - !ResizeImage {target_size: 64, interp: 2}
    - !NormalizeImage {std: [0.229, 0.224, 0.225], is_channel_first: false}
    - !PadBox {}
    - !Permute {to_bgr: false}
  drop_empty: false
"""
COMMON = """
architecture: YOLOv3
_READER_: readers.yml
max_iters: 1200
snapshot_iter: 200
log_smooth_window: 20
TrainReader: {batch_size: 2}
LearningRate:
  base_lr: 0.001
  schedulers:
    - !PiecewiseDecay {gamma: 0.1, milestones: [800, 1100]}
    - !LinearWarmup {start_factor: 0., steps: 100}
"""
YOLOV3 = """
pretrain_weights: https://paddlemodels.bj.bcebos.com/object_detection/yolov3_mobilenet_v1.tar
finetune_exclude_pretrained_params: [yolo_output]
YOLOv3: {backbone: MobileNet, yolo_head: YOLOv3Head}
MobileNet: {conv_group_scale: 1, with_extra_blocks: false}
YOLOv3Head:
  yolo_loss: YOLOv3Loss
  nms: {background_label: -1, nms_threshold: 0.45, nms_top_k: 1000, normalized: true, score_threshold: 0.01}
YOLOv3Loss: {batch_size: 2}
"""
PPYOLO = """
num_classes: 80
use_fine_grained_loss: true
pretrain_weights: output/mine/model_final
YOLOv3: {backbone: ResNet, yolo_head: YOLOv3Head, use_fine_grained_loss: true}
ResNet: {depth: 50, variant: d, norm_type: sync_bn, freeze_at: 0, freeze_norm: false,
  feature_maps: [3, 4, 5], dcn_v2_stages: [5]}
YOLOv3Head: {coord_conv: true, spp: true, drop_block: true, iou_aware: true, scale_x_y: 1.05,
  norm_decay: 0., nms: MatrixNMS}
YOLOv3Loss: {scale_x_y: 1.05, label_smooth: false, iou_loss: IouLoss, iou_aware_loss: IouAwareLoss}
IouLoss: {loss_weight: 2.5, max_height: 608, max_width: 608}
IouAwareLoss: {max_height: 608}
MatrixNMS: {background_label: -1, score_threshold: 0.01, post_threshold: 0.01}
"""


@pytest.fixture
def old_file(tmp_path):
    def write(model, readers=READERS):
        (tmp_path / "readers.yml").write_text(readers)
        (tmp_path / "old.yml").write_text(COMMON + model)
        return tmp_path / "old.yml"

    return write


def converted(path):
    assert main(["convert", str(path), "--output", str(path.with_name("new.yml"))]) == 0
    return path.with_name("new.yml")


@pytest.mark.parametrize("verb", ["train", "eval", "inspect"])
def test_an_old_file_is_refused_with_the_command_that_converts_it(old_file, capsys, verb):
    path = old_file(YOLOV3)
    assert main([verb, "-c", str(path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"{path}:3: _READER_")
    assert line.endswith(f"ppcore convert {path}")


def test_old_ppyolo_becomes_todays(old_file, capsys):
    config = ppcore.load_config(converted(old_file(PPYOLO)))
    assert outline(config) == outline(ppcore.load_config("ppyolo_r50vd_dcn_coco"))
    assert config["pretrain_weights"] is None
    assert "output/mine/model_final" in capsys.readouterr().out


def test_old_yolov3_keeps_its_model_its_data_and_its_schedule_in_steps(old_file):
    config = ppcore.load_config(converted(old_file(YOLOV3)), {"num_classes": 4})
    todays = ppcore.load_config("yolov3_mobilenet_v1_roadsign", {"BBoxPostProcess.decode.conf_thresh": 0.01})
    assert outline(config) == outline(todays)
    assert config["pretrain_weights"] == todays["pretrain_weights"]
    assert (config["TrainReader"]["batch_size"], config["TrainDataset"]["anno_path"]) == (2, "train.txt")
    schedule = CheckedConfig.of(config).parts["LearningRate"]
    rates = [schedule.at(step, RunLength(1200, 7)) for step in (50, 799, 800, 1100)]
    assert rates == pytest.approx([5e-4, 1e-3, 1e-4, 1e-5])


def test_a_converted_file_trains_and_evaluates(old_file, shapes, tmp_path):
    overrides = {"max_iters": 1, "pretrain_weights": None, "save_dir": tmp_path, "YOLOv3.neck": "LCPAN"}
    run = ppcore.train(converted(old_file(YOLOV3)), shapes, {**overrides, "MobileNet.scale": 0.25})
    assert [(line["step"], line["lr"]) for line in metric_lines(run.folder) if "lr" in line] == [
        (1, 0)
    ]  # warm-up
    assert {key for key in run.metrics if key.startswith("mAP/")} == {
        "mAP/circle",
        "mAP/square",
        "mAP/triangle",
    }


@pytest.mark.parametrize(
    ("model", "readers", "message"),
    [
        (YOLOV3, READERS.replace("to_bgr: false", "to_bgr: true"), "Permute.to_bgr is True"),
        (
            YOLOV3,
            READERS.replace("with_background: false", "with_background: true"),
            "with_background is True",
        ),
        (YOLOV3, READERS.replace("ColorDistort", "GridMaskOp"), "no class GridMaskOp"),
        (YOLOV3, READERS.replace("- !ColorDistort {}", "- 3"), "of the wrong type"),
        (YOLOV3.replace("backbone: MobileNet", "backbone: MobileNetV3"), READERS, "no backbone MobileNetV3"),
        (YOLOV3.replace("nms_top_k", "nms_topk"), READERS, "Did you mean nms_top_k?"),
    ],
    ids=range(6),
)
def test_what_cannot_be_carried_over_is_named(old_file, capsys, model, readers, message):
    path = old_file(model, readers)
    assert main(["convert", str(path), "--output", str(path.with_name("new.yml"))]) == 2
    assert message in capsys.readouterr().err
