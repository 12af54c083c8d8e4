from collections.abc import Sequence

import pytest
from paddle import nn

import ppcore
from ppcore import ShapeSpec, UserError
from ppcore.config.loader import shipped_configs
from ppcore.config.reflect import WIRED, arguments_of, help_of
from ppcore.config.registry import registered
from ppcore.experiment.checked_config import CheckedConfig, register_all
from ppcore.experiment.settings import Settings
from ppcore.modeling.model import Model


@ppcore.register
class ProbePart(nn.Layer):
    __shared__ = ("probe_width",)

    def __init__(self, input_shape=(), probe_width: int = 1, sizes: Sequence[int] = (), rate: float = 0.5):
        super().__init__()
        self.seen = {"input_shape": input_shape, "width": probe_width, "sizes": sizes, "rate": rate}
        self.out_shape = [ShapeSpec(probe_width, 2)]


@ppcore.register
class ProbeModel(Model):
    task = "DetectionTask"
    __inject__ = ("first", "second")

    def __init__(self, first: nn.Layer = "ProbePart", second: nn.Layer | None = None, num_classes: int = 80):
        super().__init__()
        self.first, self.second, self.num_classes = first, second, num_classes


@pytest.fixture
def build(tmp_path):
    def build(text, *options):
        path = tmp_path / "a.yml"
        path.write_text(f"architecture: ProbeModel\n{text}")
        return ppcore.build_model(ppcore.load_config(path).with_options(options))

    return build


def test_inline_keys_beat_the_section_which_beats_shared_keys(build):
    model = build(
        "probe_width: 7\nnum_classes: 3\nProbePart: {rate: 1, sizes: [2]}\n"
        "ProbeModel: {first: {name: ProbePart, probe_width: 4, rate: 2}, second: ProbePart}"
    )
    assert model.num_classes == 3
    assert model.first.seen == {"input_shape": (), "width": 4, "sizes": [2], "rate": 2}
    assert model.second.seen == {"input_shape": [ShapeSpec(4, 2)], "width": 7, "sizes": [2], "rate": 1}


def test_a_tag_takes_positional_arguments(build):
    assert build("ProbeModel: {first: !ProbePart [3, [1, 2]]}").first.seen["sizes"] == [1, 2]


def test_an_option_reaches_into_a_slot_that_only_names_a_class(build):
    assert build("ProbeModel: {first: ProbePart}", "ProbeModel.first.rate=3").first.seen["rate"] == 3


def test_all_faults_are_reported_together_with_their_lines(build):
    with pytest.raises(UserError) as raised:
        build(
            "epcoh: 3\nTrainReader:\n  batch_szie: 8\nProbePart:\n  rate: fast\n"
            "ProbeModel:\n  second: ProbPart\nlog_iter: 0\nEvalReader: {batch_size: 0}"
        )
    faults = [line.partition("a.yml:")[2] for line in str(raised.value).splitlines()]
    assert "2: epcoh is not a setting. Did you mean epoch?" in faults
    assert "4: TrainReader.batch_szie is not a setting. Did you mean batch_size?" in faults
    assert "6: ProbePart.rate must be float, not 'fast'." in faults
    assert "9: log_iter must be at least 1, not 0." in faults
    assert sum(fault.startswith("8: ") and "Did you mean ProbePart?" in fault for fault in faults) == 1
    assert sum(fault.startswith("10: EvalReader: batch_size") for fault in faults) == 1
    assert len(faults) == 6


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("epoch=true", "epoch must be"),
        ("epoch=2.5", "epoch must be"),
        ("ProbePart.sizes=[1, a]", r"sizes must be Sequence\[int\]"),
        ("ProbePart.sizes=[true]", r"sizes must be Sequence\[int\]"),
        ("ema_black_list=bias", r"must be Sequence\[str\]"),
        ("metric=voc", "metric must be Literal"),
        ("batch_size=4", "Did you mean .*TrainReader.batch_size"),
        ("base_lr=0.1", r"Did you mean LearningRate.base_lr\?"),
        ("ProbeModel.first=CosineDecay", "ProbeModel.first takes Layer, not CosineDecay"),
        ("ProbeModel.first=ProbeModel", "contains itself"),
        ("ProbeModel.first={rate: 1}", "must name a class"),
        ("architecture=ProbePart", "not an architecture"),
        ("architecture=null", "no architecture"),
        ("TrainReader=3", "takes a mapping"),
        ("ResNet.depth=18", "ResNet has no effect"),
        ("target=price", "target has no effect"),
        ("to_static=true", "to_static: True is not supported"),
        ("unfreeze_epoch=1", "nothing is frozen"),
        ("LearningRate.base_lr=.nan", "base_lr must be"),
    ],
)
def test_a_faulty_option_is_named(build, option, message):
    with pytest.raises(UserError, match=rf"-o {option.partition('=')[0]}: .*{message}"):
        build("", option)


def test_swapping_a_backbone_is_one_line(caplog):
    swapped = {"Detector.backbone": "MobileNet"}
    model = ppcore.build_model(ppcore.load_config("demo", swapped))
    assert [layer.conv.weight.shape[1] for layer in model.neck.lateral] == [256, 512, 1024]
    assert "ResNet has no effect" in caplog.text


@pytest.mark.parametrize(
    ("option", "is_overruled"),
    [
        ("Collage.size=96", True),
        ("Resize.target_size=96", True),
        ("TrainReader.sample_transforms.Collage.size=96", False),
        ("Collage.prob=0", False),
        ("RandomTurn.prob=0.75", False),
        ("CopyPaste.prob=1", False),
    ],
)
def test_a_setting_that_an_inline_key_overrules_is_named(caplog, option, is_overruled):
    ppcore.build_model(ppcore.load_config("quick_seg", [option]))
    assert (f"{option.partition('=')[0]} has no effect" in caplog.text) == is_overruled


def test_an_anchor_may_be_stranded_but_not_set_to_no_effect(build):
    text = "w: &w 3\nProbePart: {probe_width: *w}"
    assert build(text, "ProbePart.probe_width=5").first.seen["width"] == 5
    with pytest.raises(UserError, match="-o w: w has no effect"):
        build(text, "ProbePart.probe_width=5", "w=4")


def test_a_stranded_section_is_still_checked(build):
    with pytest.raises(UserError, match=r"a.yml:2: ResNet.dept is not a setting. Did you mean depth\?"):
        build("ResNet: {dept: 18}")


def test_two_configs_do_not_touch_each_other():
    narrow, usual = ppcore.load_config("demo", {"LightFPN.out_channels": 8}), ppcore.load_config("demo")
    widths = [ppcore.build_model(config).neck.out_shape[0].channels for config in (narrow, usual, narrow)]
    assert widths == [8, 64, 8]


@pytest.mark.parametrize("name", shipped_configs())
def test_a_shipped_config_is_sound_and_survives_being_resolved(name, tmp_path, caplog):
    resolved = CheckedConfig.of(ppcore.load_config(name)).config
    (tmp_path / "config.yml").write_text(resolved.to_yaml())
    assert dict(CheckedConfig.of(ppcore.load_config(tmp_path / "config.yml")).config) == dict(resolved)
    assert caplog.text == ""


def test_every_setting_has_help():
    register_all()
    own = [cls for cls in (*registered.values(), Settings) if cls.__module__.startswith("ppcore.")]
    lacking = [
        f"{cls.__name__}.{name}"
        for cls in own
        for name in arguments_of(cls).keys() - help_of(cls)[1].keys() - {WIRED}
    ]
    assert lacking == []
