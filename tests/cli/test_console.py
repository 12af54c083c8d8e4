"""What the command prints."""

import io
import sys

from ppcore.cli.main import main
from tests.support.datasets import write_set


def test_a_name_that_the_outputs_encoding_lacks_is_escaped(tmp_path, monkeypatch):
    images = {f"{number}.jpg": [("限速", 5, 10, 30, 50)] for number in range(5)}
    photos = write_set(tmp_path, "coco", images, ["限速"])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    main(["check", "--data", str(photos)])
    assert rb"\u9650\u901f" in sys.stdout.buffer.getvalue()
