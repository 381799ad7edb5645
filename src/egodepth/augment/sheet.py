"""Contact sheets: each example beside its original, labelled with the ops that fired."""

import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

from egodepth.augment.policy import Step

TILE = 480
CAPTION = 36
GAP = 8
COLUMNS = 2


def label(steps: Sequence[Step]) -> str:
    return ", ".join(f"{step.op} (p {step.probability:g}, m {step.magnitude})" for step in steps) or "No op fired"


def labelled_pair(original: Image.Image, augmented: Image.Image, steps: Sequence[Step]) -> Image.Image:
    left, right = (ImageOps.contain(image, (TILE, TILE)) for image in (original, augmented))
    pair = Image.new("RGB", (2 * TILE + 2 * GAP, left.height + CAPTION), "white")
    pair.paste(left)
    pair.paste(right, (left.width + GAP // 2, 0))
    text = textwrap.fill(label(steps), 140)
    ImageDraw.Draw(pair).text((2, left.height + 2), text, "black", ImageFont.load_default(14), spacing=2)
    return pair


def contact_sheet(pairs: Sequence[Image.Image]) -> Image.Image:
    width, height = pairs[0].width, max(pair.height for pair in pairs)
    sheet = Image.new("RGB", (width * min(len(pairs), COLUMNS), height * -(-len(pairs) // COLUMNS)), "white")
    for index, pair in enumerate(pairs):
        sheet.paste(pair, (index % COLUMNS * width, index // COLUMNS * height))
    return sheet
