"""A plugin that uses each documented way to extend ppcore."""

import paddle

import ppcore
from ppcore.data.augment import Augmentation
from ppcore.slim.terms import Term


def note(name):
    with open("calls.txt", "a") as file:  # noqa: PTH123
        print(name, file=file)


@ppcore.register
class OwnBackbone(paddle.nn.Layer):
    __shared__ = ("own_width",)

    def __init__(self, own_width: int = 32):
        super().__init__()
        self.conv = paddle.nn.Conv2D(3, own_width, 8, stride=8)
        self.out_shape = [ppcore.ShapeSpec(channels=own_width, stride=8)]

    def forward(self, image):
        return [self.conv(image)]


@ppcore.register
class OwnFirstBox:
    def __call__(self, sample):
        assert sample["image"].shape[2] == 3
        assert sample["gt_bbox"].shape == (len(sample["gt_class"]), 4)
        for key in ("gt_bbox", "gt_class", "gt_score"):
            sample[key] = sample[key][:1]
        note("plain")
        return sample


@ppcore.register
class OwnBlot(Augmentation):
    def __call__(self, sample, context):
        assert 0 <= context.epoch < context.epochs
        assert len(sample["gt_bbox"]) == len(context.draw()["gt_bbox"]) == 1
        row = context.rng.integers(len(sample["image"]))
        sample["image"][row : row + 8] = 0
        note("augmentation")
        return sample


@ppcore.register
class OwnWholeBatch:
    whole_batch = True

    def __call__(self, samples):
        note(f"batch_of_{len(samples)}")
        return samples


@ppcore.register
class OwnGap(Term):
    def compare(self, student, teacher):
        return (student - teacher).abs().mean()
