"""What the releases stored. Tests read these files, and copy any that they change."""

from tests.support import ROOT

STORED = ROOT / "tests/stored_formats/5bbd2aa"
STORED_QUICK = ROOT / "tests/stored_formats/123bae8"
