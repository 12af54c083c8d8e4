"""What two configs must share to mean the same network."""

import re

import paddle

import ppcore


def outline(config):
    """A model's tensors and settings, built without filling in any weights."""
    with paddle.LazyGuard():
        model = ppcore.build_model(config)
    tensors = {name: tensor.shape for name, tensor in model.state_dict().items()}
    rates = {name: p.trainable and p.optimize_attr["learning_rate"] for name, p in model.named_parameters()}
    settings = {}
    for path, layer in model.named_sublayers(include_self=True):
        public = {key: value for key, value in vars(layer).items() if not key.startswith("_")}
        settings[path] = type(layer), {key: _comparable(value) for key, value in public.items()}
    return tensors, rates, settings


def _comparable(value):
    """Its repr, less what differs between a default and the same value written out."""
    text = re.sub(r"\.0\b", "", repr(value)).replace("(", "[").replace(")", "]")
    return re.sub(r"(downsample|\w+_coeff)=(None|\[.*?\]|\{.*?\})", "", text)
