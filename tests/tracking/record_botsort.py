"""Records what PaddleDetection's BoT-SORT at commit 666f597f makes of scenes.py, for test_botsort.py.

In the environment that tests/modeling/paddledet/record_families.py describes:

    python tests/tracking/record_botsort.py
"""

import numpy as np
import scenes
from ppdet.modeling.mot.motion import GMC
from ppdet.modeling.mot.tracker import BOTSORTTracker

if __name__ == "__main__":
    tracker, camera = BOTSORTTracker(**scenes.SETTINGS), GMC()
    tracks = [
        [frame, track.track_id, track.score, *track.tlbr]
        for frame, rows in enumerate(scenes.crowd())
        for track in tracker.update(np.pad(rows, [(0, 0), (1, 0)]))
    ]
    motions = [camera.apply(image, boxes) for image, _, boxes in scenes.flight()]
    np.savez_compressed(scenes.RECORDING, tracks=np.float32(tracks), motions=np.float32(motions))
