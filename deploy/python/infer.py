"""The same as `ppcore infer`. PaddleDetection's spellings of its main flags work too."""

import sys

from ppcore.cli.main import main

SPELLINGS = {
    "--model_dir": "--weights",
    "--image_file": "--infer_img",
    "--image_dir": "--infer_dir",
    "--video_file": "--infer_video",
    "--cpu_threads": "--threads",
}

if __name__ == "__main__":
    words = (word.partition("=") for word in sys.argv[1:])
    sys.exit(main(["infer", *(SPELLINGS.get(flag, flag) + equals + value for flag, equals, value in words)]))
