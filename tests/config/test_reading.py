import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ppcore import UserError, load_config
from ppcore.config import Config
from ppcore.config.node import Node, Origin
from ppcore.config.parse import parse_text


@pytest.fixture
def load(tmp_path):
    def load(text, **others):
        for name, content in {"main": text, **others}.items():
            (tmp_path / f"{name}.yml").write_text(content)
        return load_config(tmp_path / "main.yml")

    return load


def parsed(text):
    return parse_text(text, Origin("text", 1)).plain()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("1.5E4", 15000.0),
        ("0.", 0.0),
        ("010", 10),
        ("09", 9),
        ("None", None),
        ("none", "none"),
        ("2026-01-02", "2026-01-02"),
        ("'1e-3'", "1e-3"),
        ("1_000", 1000),
        ("True", True),
        ("~", None),
    ],
)
def test_scalars_read_as_people_mean_them(text, value):
    assert parsed(f"a: {text}") == {"a": value}
    assert type(parsed(f"a: {text}")["a"]) is type(value)


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(max_size=8)
    | st.sampled_from(["1e3", "None", "010", "a: b", "# c", "\u00a0"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", min_size=1), inner, max_size=3)
    ),
    max_leaves=10,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.dictionaries(st.text("abc", min_size=1), values, min_size=1, max_size=3), st.booleans())
def test_a_written_config_reads_back_the_same(data, origins):
    text = Config(Node.of(data, Origin("x")), "x").to_yaml(origins=origins)
    assert parsed(text) == data
    assert yaml.safe_load(text) == data


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("a1 :-[]{},&*!#'\"\n\t<|>?%_0x", max_size=25))
def test_any_text_parses_or_is_refused_with_a_place(text):
    try:
        parsed(text)
    except UserError as error:
        assert str(error).startswith("text")


def test_bases_apply_depth_first_and_the_file_last(load):
    config = load(
        "_BASE_: [left.yml, right.yml]\nA: {own: 1}",
        left="_BASE_: deep.yml\nA: {x: left, list: [1, 2]}",
        deep="A: {x: deep, y: deep}",
        right="A: {list: [3], own: 0}",
    )
    assert config["A"] == {"x": "left", "y": "deep", "list": [3], "own": 1}
    assert str(config.origin("A.y")).endswith("deep.yml:1")
    assert str(config.origin("A.own")).endswith("main.yml:2")


def test_a_tag_replaces_and_a_name_merges(load):
    base = "A: {name: CosineDecay, max_epochs: 3}\nB: {name: CosineDecay, max_epochs: 3}"
    config = load("_BASE_: [b.yml]\nA: !CosineDecay {min_lr_ratio: 0.1}\nB: {min_lr_ratio: 0.1}", b=base)
    assert config["A"] == {"name": "CosineDecay", "min_lr_ratio": 0.1}
    assert config["B"] == {"name": "CosineDecay", "max_epochs": 3, "min_lr_ratio": 0.1}


def test_switching_class_keeps_only_the_settings_that_still_apply(load):
    base = "o: {type: Momentum, momentum: 0.8, without_weight_decay_params: [bias]}"
    expected = {"type": "AdamW", "without_weight_decay_params": ["bias"]}
    assert load("_BASE_: [b.yml]\no: {type: AdamW}", b=base)["o"] == expected
    assert load(base).with_options(["o.type=AdamW"])["o"] == expected


def test_aliases_follow_an_override_of_their_anchor(load):
    base = "h: &h 640\nsize: &size [*h, 640]\nR: {target: *size}"
    assert load("_BASE_: [b.yml]\nh: 320", b=base)["R"] == {"target": [320, 640]}
    assert load(base).with_options(["size=[1, 2]"])["R"] == {"target": [1, 2]}
    assert load(base).with_options(["R.target=[5, 5]", "h=1"])["R"] == {"target": [5, 5]}


def test_options_add_up_and_reach_into_lists(load):
    config = load(
        "A: {b: {c: 0}}\nL:\n- Resize: {size: 1, keep: 2}\n- !CosineDecay {max_epochs: 1}\n- [1, 2]"
    )
    changed = config.with_options(
        [
            "A.b.c=1",
            "A.b.d=1e-3",
            "L.Resize.size=[320]",
            "L.0.keep=3",
            "L.CosineDecay.max_epochs=9",
            "L.2.0=7",
        ]
    )
    assert changed["A"] == {"b": {"c": 1, "d": 0.001}}
    assert changed["L"] == [
        {"Resize": {"size": [320], "keep": 3}},
        {"name": "CosineDecay", "max_epochs": 9},
        [7, 2],
    ]
    assert config["A"] == {"b": {"c": 0}}


def test_bad_options_are_reported_together(load):
    with pytest.raises(UserError) as raised:
        load("n: 1\nL: [{Resize: {}}]").with_options(["L.Resise.a=1", "L.3=1", "n.a=1", "epoch", "n=[1"])
    faults = str(raised.value).splitlines()
    expected = ["Did you mean Resize?", "items 0 to 0", "has no a inside", "key=value", "not valid YAML"]
    assert [part in fault for part, fault in zip(expected, faults, strict=True)] == [True] * 5


def test_a_config_cannot_be_changed(load):
    config = load("A: {list: [1]}")
    config["A"]["list"].append(2)
    with pytest.raises(TypeError):
        config["A"] = 1
    assert config["A"] == {"list": [1]}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("_BASE_: [other.yml]", r"other.yml:1: _BASE_ forms a cycle: main.yml -> other.yml -> main.yml"),
        ("\n_BASE_: [othr.yml]", r"main.yml:2: .*Did you mean other.yml\?"),
        ("a:\n\tb: 1", r"main.yml:2: .*Indent with spaces"),
        ("a: !!python/object/apply:os.getcwd []", r"main.yml:1: the tag .* is not allowed"),
        ("- 1", "a config is a mapping"),
        ("a: &a [*a]", "aliases expand"),
        (BOMB, "aliases expand"),
        ("a: " + "[" * 2000 + "]" * 2000, "nested more than"),
    ],
    ids=lambda value: value[:20],
)
def test_faulty_files_are_refused_with_their_place(load, text, message):
    with pytest.raises(UserError, match=message):
        load(text, other="_BASE_: main.yml")


def test_a_key_stated_twice_keeps_its_last_value_and_is_pointed_out(load, caplog):
    assert dict(load("a: 1\nb: 2\na: 3\nb: 2")) == {"a": 3, "b": 2}
    (notice,) = caplog.messages
    assert "main.yml:3: a is already set at" in notice
    assert "main.yml:1" in notice


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_chinese_comment_reads_in_any_encoding(tmp_path, caplog, encoding):
    path = tmp_path / "a.yml"
    path.write_bytes("# 训练轮数\r\nepoch: 3\r\nsave_dir: 输出\r\n".encode(encoding))
    assert dict(load_config(path)) == {"epoch": 3, "save_dir": "输出"}
    assert ("GB18030" in caplog.text) == (encoding == "gbk")
