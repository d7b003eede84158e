"""Opening and saving image files, through Pillow."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from fastdp.errors import ModelError
from fastdp.maze.grids import require_grid
from fastdp.maze.layout import FLOOR, Layout

FORMATS = {".png": "PNG", ".bmp": "BMP", ".gif": "GIF", ".pgm": "PPM", ".pbm": "PPM", ".ppm": "PPM"}
READ_ONLY = {".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF", ".webp": "WEBP"}

# By kind, then the start. The marks are light, so that other programs read them as free, and odd
# enough that no picture has them by chance.
START = 4
COLOURS = [(0, 0, 0), (255, 255, 255), (254, 161, 151), (151, 181, 254), (131, 231, 141)]
_PALETTE = [level for colour in COLOURS for level in colour]
_COMMENT = b"\n# fastdp: a pixel is a cell"  # After the magic number of a file with no palette.
# Netpbm with no comment, or a GIF whose table of four colours has just black and then white.
_BARE_WALLS = re.compile(rb"P[456]\n\d+ \d+\n|GIF87a.{4}\x81\0{5}\xff{3}\0{6}", re.DOTALL)


def pillow() -> Any:
    try:
        import PIL.Image
        import PIL.ImageOps
    except ImportError:
        raise ImportError("images need Pillow: python -m pip install pillow") from None
    return PIL


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The image, decoded and turned as its EXIF data says."""
    pil = pillow()
    faults = OSError, SyntaxError, ValueError, EOFError, IndexError, TypeError, struct.error
    with open(path, "rb") as file:
        try:
            image = _identified(file, path.stat().st_size)
            pil.ImageOps.exif_transpose(image, in_place=True)
        except ModelError:
            raise
        except (*faults, pil.Image.DecompressionBombError) as error:
            raise ModelError(f"the image is damaged: {error}") from None
        with closing(image):
            yield image


def _identified(file: BinaryIO, size: int) -> Any:
    """`Image.open`, but for its limit on pixels: that is global, and below our large mazes."""
    images = pillow().Image
    images.preinit()
    prefix = file.read(2 + len(_COMMENT))
    for name in dict.fromkeys([*FORMATS.values(), *READ_ONLY.values()]):
        if name not in images.OPEN:
            images.init()  # Slow, so only for the rarer formats.
        reader, accepts = images.OPEN.get(name, (None, None))
        if reader and accepts(prefix) is True:  # It gives a string if the codec is missing.
            file.seek(0)
            image = reader(file)
            # No format of ours packs more than this into a byte; deflate stops at 8,256.
            if image.width * image.height > 10_000 * size:
                raise ModelError(f"the file is too short for {image.height}x{image.width} pixels")
            require_grid(image.height, image.width, 4 if image.mode in "1LP" else 12)
            image.info["prefix"] = prefix
            return image
    raise ModelError("this is not a PNG, JPEG, BMP, GIF, PGM, TIFF or WebP image")


def saved_here(image: Any) -> bool:
    """Whether `write` made this image, so that it needs no interpreting."""
    palette = (image.getpalette() or [])[: len(_PALETTE)]
    if palette == _PALETTE or image.info["prefix"].endswith(_COMMENT):
        return True
    # In these formats, files of release 0.1.0 are known only by using none but our colours.
    if image.format == "GIF" or (image.format == "PPM" and image.mode == "RGB"):
        used = {colour for _, colour in image.convert("RGB").getcolors(len(COLOURS)) or ()}
        return used <= set(COLOURS) and not used <= set(COLOURS[:2])
    return False


def perhaps_saved_here(image: Any) -> bool:
    """Release 0.1.0 saved bare walls in these ways, as other programs can."""
    return _BARE_WALLS.match(image.info["prefix"]) is not None


def write(layout: Layout, file: BinaryIO, suffix: str) -> None:
    images = pillow().Image
    if suffix == ".gif" and max(layout.shape) >= 2**16:
        raise ModelError("a GIF has at most 65,535 pixels a side; save as .png")
    if suffix in (".pgm", ".pbm"):
        image = images.fromarray(layout.free).convert("L" if suffix == ".pgm" else "1")
    else:
        tiles = layout.kinds.copy()
        if layout.start is not None and tiles[layout.start] == FLOOR:
            tiles[layout.start] = START
        image = images.fromarray(tiles)
        image.putpalette(_PALETTE)
    if FORMATS[suffix] != "PPM":
        image.save(file, FORMATS[suffix], compress_level=1, optimize=False)
        return
    (image.convert("RGB") if suffix == ".ppm" else image).save(plain := io.BytesIO(), "PPM")
    file.writelines([plain.getbuffer()[:2], _COMMENT, plain.getbuffer()[2:]])
