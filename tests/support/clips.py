"""Small videos, made with PyAV alone."""

from fractions import Fraction

import av
import numpy as np

from ppcore.media.image import read_image
from tests.support.bundles import SCENE


def write_clip(path, images, times=None, rotation=0, codec="libx264"):
    """A video at 25 frames a second, or with these times."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, {"preset": "ultrafast"} if codec == "libx264" else {})
        encoder = stream.codec_context
        encoder.height, encoder.width = images[0].shape[:2]
        encoder.time_base = tick = Fraction(1, 1000)
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = round((times[index] if times else index / 25) / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def greys(count):
    """Frame n has the level 10 n."""
    return [np.full((48, 64, 3), 10 * index % 250, np.uint8) for index in range(count)]


def moving_scene(count, step=2):
    """The fixture's shapes, moving right."""
    scene = read_image(SCENE)
    scene = scene[: scene.shape[0] // 2 * 2, : scene.shape[1] // 2 * 2]
    width = scene.shape[1]
    wide = np.pad(scene, [(0, 0), (step * count, 0), (0, 0)], "edge")
    return [wide[:, step * (count - index) :][:, :width].copy() for index in range(count)]


def frame_times(path):
    with av.open(str(path)) as container:
        return [frame.time for frame in container.decode(video=0)]
