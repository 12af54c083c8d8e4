"""Files of boxes as other tools number them."""

from ppcore.tracking.mot_format import BoxFile


def test_frames_may_count_from_0_or_from_1(tmp_path):
    for first in (0, 1):
        (tmp_path / "gt.txt").write_text("".join(f"{first + n},1,4,10,12,20,1,0,1\n" for n in range(3)))
        assert BoxFile.read(tmp_path / "gt.txt").frames.tolist() == [0, 1, 2]
