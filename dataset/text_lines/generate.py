"""Render lines of text for a dictionary, as a set that `ppcore train -c crnn --data FOLDER` reads.

python dataset/text_lines/generate.py lines/ --dictionary dict.txt --fonts /usr/share/fonts/truetype
"""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from fontTools.ttLib import TTFont, TTLibError
from PIL import Image, ImageDraw, ImageFont
from tqdm import trange

from ppcore.data.ocr.dictionary import read_dictionary
from ppcore.errors import UserError
from ppcore.files import read_text
from ppcore.media.image import encode_image
from ppcore.structures import Array

HEIGHT = 32
FONT_SIZE = 32
RANDOM_SHARE = 0.15  # of the lines, when there are words: rare characters need examples too


@dataclass(frozen=True)
class Font:
    face: ImageFont.FreeTypeFont
    characters: frozenset[str]  # those of the dictionary that it has


def load_fonts(places: Sequence[Path], characters: Sequence[str]) -> list[Font]:
    """The fonts in these files and folders. Between them they must have every character."""
    fonts = []
    for place in places:
        found = sorted(place.rglob("*")) if place.is_dir() else []
        for path in [file for file in found if file.suffix.lower() in (".ttf", ".otf", ".ttc")] or [place]:
            try:
                with TTFont(path, fontNumber=0, lazy=True) as tables:
                    codes = tables.getBestCmap() or {}
                face = ImageFont.truetype(path, FONT_SIZE, layout_engine=ImageFont.Layout.BASIC)
            except (OSError, TTLibError):
                raise UserError(f"{path}: is not a scalable font, or a folder with one.") from None
            covered = frozenset(character for character in characters if ord(character) in codes)
            fonts += [Font(face, covered)] if covered - {" "} else []
    if lacking := [c for c in characters if not any(c in font.characters for font in fonts)]:
        raise UserError(f"No font has {' '.join(lacking[:20])} ({len(lacking)} in all). Add one that does.")
    return fonts


def draw_line(text: str, font: Font, rng: np.random.Generator) -> Array:
    """[HEIGHT, W, 3] uint8: the text, a little askew and out of focus, in colours that can be told apart."""
    left, top, right, bottom = map(int, font.face.getbbox(text))
    ink = Image.new("L", (max(right - left, 1), max(bottom - top, 1)))
    ImageDraw.Draw(ink).text((-left, -top), text, 255, font.face)
    width, height = ink.size
    spare = max(0, FONT_SIZE * 0.6 - height) / 2  # a lone dash is not blown up to fill the line
    outwards = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    margins = rng.uniform(0, 0.25, (4, 2)) * max(height, FONT_SIZE / 2) + (1, 1 + spare)
    corners = (outwards + 1) / 2 * (width, height) + outwards * margins
    span = np.ptp(corners, axis=0)
    size = np.array([max(8, round(HEIGHT * span[0] / span[1] * rng.uniform(0.75, 1.2))), HEIGHT])
    warp = cv2.getPerspectiveTransform(
        corners.astype(np.float32), ((outwards + 1) / 2 * size).astype(np.float32)
    )
    sharp = cv2.warpPerspective(np.asarray(ink), warp, size.tolist()).astype(np.float32) / 255
    cover = cv2.GaussianBlur(sharp, (0, 0), rng.uniform(0.3, 1.4))[..., None]

    paper, pen = rng.uniform(0, 255, (2, 3))
    while abs(paper.mean() - pen.mean()) < 50:
        paper, pen = rng.uniform(0, 255, (2, 3))
    shading = cv2.resize(
        rng.normal(0, rng.uniform(0, 14), (3, 6, 3)), size.tolist(), interpolation=cv2.INTER_CUBIC
    )
    return np.clip(paper + cover * (pen - paper) + shading, 0, 255).astype(np.uint8)


def _text(
    characters: Sequence[str], words: Sequence[str], length: Sequence[int], rng: np.random.Generator
) -> str:
    if words and rng.random() >= RANDOM_SHARE:
        word = words[int(rng.integers(len(words)))]
        cased = (word, word.upper(), word.capitalize())[rng.integers(3)]
        return cased if set(cased) <= set(characters) else word
    picks = rng.integers(len(characters), size=rng.integers(length[0], length[1] + 1))
    return " ".join("".join(characters[index] for index in picks).split())


def generate(
    folder: Path,
    characters: Sequence[str],
    fonts: Sequence[Path],
    *,
    val_fonts: Sequence[Path] = (),
    words: Sequence[str] = (),
    train: int = 10_000,
    val: int = 1000,
    length: Sequence[int] = (1, 10),
    seed: int = 0,
) -> Path:
    """Write `train/`, `val/`, a label list for each, and `dict.txt`."""
    if not 1 <= length[0] <= length[1]:
        raise UserError("--length takes the least and the most characters in a line, from 1 up.")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder}: is not empty. Name a new folder.")
    drawn = [character for character in dict.fromkeys(characters) if len(character) == 1]
    known = set(drawn)
    usable = [word for word in words if length[0] <= len(word) <= length[1] and known.issuperset(word)]
    if words and not usable:
        raise UserError("None of the words fits the dictionary and --length.")
    splits = {"train": (train, load_fonts(fonts, drawn)), "val": (val, load_fonts(val_fonts or fonts, drawn))}
    for number, (split, (count, faces)) in enumerate(splits.items()):
        (folder / split).mkdir(parents=True)
        rng, rows = np.random.default_rng([seed, number]), []
        for index in trange(count, desc=split, disable=None):
            text = _text(drawn, usable, length, rng)
            able = [font for font in faces if font.characters.issuperset(text)]
            while not (able and text):  # a mixture of scripts that no one font has, or only spaces
                able = [faces[rng.integers(len(faces))]]
                text = _text(sorted(able[0].characters), (), length, rng)
            image = draw_line(text, able[rng.integers(len(able))], rng)
            (folder / split / f"{index}.jpg").write_bytes(
                encode_image(image, quality=int(rng.integers(50, 96)))
            )
            rows.append(f"{split}/{index}.jpg\t{text}\n")
        if rows:
            (folder / f"{split}_list.txt").write_text("".join(rows), encoding="utf-8")
    (folder / "dict.txt").write_text("".join(f"{character}\n" for character in characters), encoding="utf-8")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where to write the set")
    parser.add_argument("--dictionary", type=Path, help="one character a line; the ten digits by default")
    parser.add_argument("--fonts", type=Path, nargs="+", required=True, help="font files, or folders of them")
    parser.add_argument("--val_fonts", type=Path, nargs="+", default=[], help="other fonts, for validation")
    parser.add_argument("--words", type=Path, help="texts to draw, one a line; random strings by default")
    parser.add_argument("--length", type=int, nargs=2, default=(1, 10), metavar=("LEAST", "MOST"))
    parser.add_argument("--train", type=int, default=10_000, help="how many lines to train on")
    parser.add_argument("--val", type=int, default=1000, help="how many to validate on")
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    dictionary, words = options.pop("dictionary"), options.pop("words")
    try:
        characters = read_dictionary(dictionary) if dictionary else list("0123456789")
        texts = [line.strip() for line in read_text(words).split("\n")] if words else []
        print(f"Wrote {generate(characters=characters, words=texts, **options)}")
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
