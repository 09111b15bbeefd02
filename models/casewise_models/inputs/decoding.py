"""Turns a picture file into upright sRGB pixels of bounded size."""

import io
import warnings
from typing import NamedTuple

import numpy as np
import pi_heif
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from casewise_index.errors import InputError, Notice
from casewise_models.inputs.base import Limits

pi_heif.register_heif_opener()
# Limits.pixels refuses these with a proper error.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "HEIF")
LONGEST_SIDE = 30_000
BYTES_PER_PIXEL = 16  # the decoder's buffer, the picture, and converted copies


class Decoded(NamedTuple):
    picture: Image.Image
    format: str
    size: tuple[int, int]  # as stored
    warnings: list[Notice]


def decode(data: bytes, side: int, limits: Limits) -> Decoded:
    """The picture, shrunk where it is larger until its short side is about `side`."""
    if not data:
        raise InputError("The picture is empty.", "invalid_picture")
    try:
        if data[128:132] == b"DICM":
            from casewise_models.inputs.dicom import read_dicom

            with read_dicom(data, limits) as picture:
                return Decoded(_shrunk(picture, side), "DICOM", picture.size, [])
        with Image.open(io.BytesIO(data), formats=FORMATS) as opened:
            opened.decodermaxblock = len(data)  # in one call, not one for each 64 kB
            return _decode_opened(opened, side, limits)
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(f"The picture declares over {limits.pixels:,} pixels, the limit.", "too_large") from error
    except UnidentifiedImageError as error:
        found = "This is a PDF, not a picture" if data.startswith(b"%PDF") else "This is not a readable picture"
        raise InputError(f"{found}. Send JPEG, PNG, WebP, BMP, TIFF, GIF, HEIC or DICOM.", "invalid_picture") from error
    except Exception as error:  # decoders raise almost any type for a damaged file
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"The picture is truncated or damaged ({reason}).", "invalid_picture") from error


def check_size(width: int, height: int, limits: Limits) -> None:
    if width * height > limits.pixels or max(width, height) > LONGEST_SIDE:
        raise InputError(
            f"The picture is {width:,} x {height:,} pixels; "
            f"the limits are {limits.pixels:,} in all and {LONGEST_SIDE:,} a side.",
            "too_large",
        )


def several_frames() -> InputError:
    return InputError("The file holds several frames. Send the one to be judged on its own.", "several_frames")


def _decode_opened(picture: Image.Image, side: int, limits: Limits) -> Decoded:
    name, size = picture.format or "", picture.size
    check_size(*size, limits)
    # Phones add previews and depth maps to these two formats; the first picture is the photo.
    if name not in {"MPO", "HEIF"} and getattr(picture, "is_animated", False):
        raise several_frames()
    picture.draft(None, (side, side))
    cost = picture.width * picture.height * BYTES_PER_PIXEL
    if picture.info.get("progressive"):
        cost += size[0] * size[1] * 6  # every coefficient is kept, whatever the scale
    notices: list[Notice] = []
    with limits.memory.hold(cost):
        picture.load()
        profile = picture.info.get("icc_profile")
        ImageOps.exif_transpose(picture, in_place=True)
        small = _shrunk(_opaque(_eight_bit(picture, notices)), side)
        picture.close()
    small = _to_srgb(small, profile, notices)
    small.info.clear()
    return Decoded(small, "JPEG" if name == "MPO" else name, size, notices)


def _eight_bit(picture: Image.Image, notices: list[Notice]) -> Image.Image:
    if not picture.mode.startswith(("I", "F")):
        return picture
    values = np.nan_to_num(np.array(picture, np.float32), copy=False, posinf=0, neginf=0)
    low, high = 0.0, 1.0 if picture.mode == "F" else 65535.0
    if values.min() < low or values.max() > high:
        low, high = float(values.min()), float(values.max())
        message = "The picture's values have no fixed range, so its darkest became black and its brightest white."
        notices.append({"code": "range_stretched", "message": message})
    return Image.fromarray(to_bytes(values, low, high))


def to_bytes(values: np.ndarray, low: float, high: float) -> np.ndarray:
    values = values.astype(np.float32, copy=False)
    values -= low
    values *= 255 / ((high - low) or 1)
    return values.round(out=values).clip(0, 255, out=values).astype(np.uint8)


def _opaque(picture: Image.Image) -> Image.Image:
    if picture.has_transparency_data:
        clear = picture if picture.mode == "RGBA" else picture.convert("RGBA")
        white = Image.new("RGB", picture.size, "white")
        white.paste(clear, mask=clear)
        return white
    return picture if picture.mode in {"RGB", "L", "CMYK"} else picture.convert("RGB")


def _shrunk(picture: Image.Image, side: int) -> Image.Image:
    scale = min(1.0, side / min(picture.size), 4 * side / max(picture.size))
    size = (max(1, round(picture.width * scale)), max(1, round(picture.height * scale)))
    return picture.resize(size, Image.Resampling.BILINEAR, reducing_gap=3)


def _to_srgb(picture: Image.Image, profile: bytes | None, notices: list[Notice]) -> Image.Image:
    if profile:
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if source.profile.xcolor_space.strip() == "GRAY":
                picture = picture.convert("L")
            converted = ImageCms.profileToProfile(picture, source, ImageCms.createProfile("sRGB"), outputMode="RGB")
            return converted or picture
        except (OSError, ImageCms.PyCMSError):
            message = "The picture's colour profile could not be applied, so its colours were read as sRGB."
            notices.append({"code": "profile_ignored", "message": message})
    return picture.convert("RGB")
