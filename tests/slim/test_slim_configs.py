"""PaddleDetection's own slim files, unmodified."""

import paddle
import pytest

import ppcore
from ppcore.compat.slim import with_slim_config
from ppcore.errors import UserError
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.slim.focal import FocalGlobal
from ppcore.slim.pruning import numbered_convolutions, prune
from ppcore.slim.terms import ChannelWise
from ppcore.workflows.train.teacher import teacher_config
from tests.modeling.paddledet import cases
from tests.modeling.paddledet.checks import recording
from tests.modeling.paddledet.slim_files import MODEL_OF, PRUNING
from tests.support import tensors
from tests.support.slim import command, image_batch

YOLO, PPYOLOE = "yolov3_mobilenet_v1_coco", "ppyoloe_plus_s_coco"


@pytest.fixture
def opened(shared):
    def opened(base, name, trains=True):
        path = next((shared / "parity/configs/slim").rglob(f"{name}.yml"))
        return CheckedConfig.of(with_slim_config(compose_config(base), path, trains=trains))

    return opened


@pytest.mark.parametrize(
    ("base", "name", "sections"),
    [
        (YOLO, "yolov3_mobilenet_v1_coco_distill", {"Distill"}),
        (YOLO, "yolov3_mobilenet_v1_coco_distill_prune", {"Distill", "Prune"}),
        (YOLO, "yolov3_mobilenetv1_prune_qat", {"Prune", "Quantize"}),
        (YOLO, "yolov3_prune_l1_norm", {"Prune"}),
        (YOLO, "yolov3_prune_fpgm", {"Prune"}),
        (YOLO, "yolov3_mobilenet_v1_qat", {"Quantize"}),
        (PPYOLOE, "ppyoloe_l_qat", {"Quantize"}),
        (PPYOLOE, "ppyoloe_crn_s_300e_coco_ptq", set()),
        (PPYOLOE, "ppyoloe_plus_distill_m_distill_s", {"Distill"}),
        (PPYOLOE, "ppyoloe_plus_distill_l_distill_m", {"Distill"}),
        (PPYOLOE, "ppyoloe_plus_distill_x_distill_l", {"Distill"}),
    ],
)
def test_each_file_becomes_sections_and_names_the_run(opened, base, name, sections):
    experiment = opened(base, name, trains=bool(sections))
    assert experiment.parts.keys() & {"Distill", "Prune", "Quantize"} == sections
    assert experiment.run_path.name == name


def test_the_teachers_values_stay_with_the_teacher(opened):
    student = opened(PPYOLOE, "ppyoloe_plus_distill_m_distill_s")
    teacher = teacher_config(student.parts["Distill"])
    assert (student.config["width_mult"], teacher.config["width_mult"]) == (0.5, 0.75)
    assert dict(student.config.without("Distill")) == dict(CheckedConfig.of(compose_config(PPYOLOE)).config)
    assert teacher.settings.weights.endswith("ppyoloe_plus_crn_m_80e_coco.pdparams")


def test_numbered_names_cut_the_layers_that_paddleslim_would(opened):
    experiment = opened(YOLO, "yolov3_prune_l1_norm")
    widths = prune(experiment.build_model(), image_batch(32), experiment.parts["Prune"]).widths
    filters = {name: shape[0] for name, shape in widths.items() if len(shape) == 4 and shape[0]}
    assert len(filters) == 18 and all(name.startswith("neck.yolo_block.") for name in filters)
    assert filters["neck.yolo_block.0.conv_module.conv0.conv.weight"] == 464  # 512 less a tenth
    assert filters["neck.yolo_block.2.tip.conv.weight"] == 176  # 256 less three tenths


@pytest.mark.parametrize("stem", PRUNING)
def test_numbered_names_are_the_layers_that_they_are_upstream(shared, stem):
    root = shared / "upstream-configs"
    config = with_slim_config(
        compose_config(root / MODEL_OF[stem]), root / f"slim/prune/{stem}.yml", trains=True
    )
    with paddle.LazyGuard():
        names = numbered_convolutions(CheckedConfig.of(config).build_model())
    expected = recording(cases.HERE / "slim_files.npz", stem)["layers"].astype(str).tolist()
    assert [names[number] for number in config["Prune"]["layers"]] == expected


@pytest.mark.parametrize(
    ("stem", "term"),
    [
        ("retinanet_resnet101_coco_distill", FocalGlobal(weight=5, attention=0.0005)),
        ("retinanet_resnet101_coco_distill_cwd", ChannelWise(weight=25)),
    ],
)
def test_a_feature_loss_is_summed_over_the_necks_five_levels(shared, stem, term):
    root = shared / "upstream-configs"
    config = with_slim_config(
        compose_config(root / MODEL_OF[stem]), root / f"slim/distill/{stem}.yml", trains=True
    )
    assert list(CheckedConfig.of(config).parts["Distill"].terms) == [term]


@pytest.mark.parametrize(
    ("text", "equivalent"),
    [
        ("slim: UnstructuredPruner", "ppcore prune --ratio"),
        ("slim: OFA", "ppcore compress"),
        ("slim: PTQ", "ppcore quantize"),
        ("slim: QAT\nQAT: {quant_config: {weight_bits: 4}}", "ppcore quantize --weights CHECKPOINT --qat"),
        ("slim: Distill\ndistill_loss: KnowledgeDistillationKLDivLoss", "ppcore distill"),
        ("slim: Pruner\nPruner: {pruned_params: [a]}", "ppcore prune"),
    ],
)
def test_what_cannot_be_honoured_names_its_equivalent(tmp_path, text, equivalent):
    (tmp_path / "slim.yml").write_text(text)
    with pytest.raises(UserError, match=rf"slim.yml:\d: .*{equivalent}"):
        with_slim_config(compose_config(YOLO), "slim.yml", trains=True)


def test_train_and_eval_take_the_flag(mlp, table, tmp_path):
    pruner = "Pruner: {pruned_params: [hidden.0], pruned_ratios: [0.5]}"
    (tmp_path / "thin.yml").write_text(f"slim: Pruner\npretrain_weights: {mlp}\n{pruner}")
    arguments = ["-c", "housing", "--data", table, "--slim_config", "thin.yml", "-o", "MLP.hidden=[32,32]"]
    assert command("train", *arguments, "epoch=1") == command("eval", *arguments) == 0
    assert tensors("output/thin/model_final.pdparams")["hidden.0.0.weight"].shape == (3, 16)
    assert "y" in ppcore.load("output/thin/model_final.pdparams").predict({"a": 0, "b": 500, "c": 0})
