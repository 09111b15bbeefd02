import base64
import io
import struct
import tracemalloc
import zlib

import numpy as np
import pydicom
import pytest
from PIL import Image, ImageCms
from tests.support.making import encoded
from tests.support.needs import ROOT

from casewise import InputError
from casewise_models.inputs.image import ImageInput, ImageOptions

READER = ImageInput.draft(ImageOptions(kind="image", columns=["image"], size=32), {}).open()
QUARTERS = (
    np.array([[(200, 40, 40), (40, 160, 60)], [(40, 60, 200), (230, 220, 90)]], np.uint8).repeat(32, 0).repeat(48, 1)
)
PICTURE = Image.fromarray(QUARTERS)
GREY = np.asarray(PICTURE.convert("L"))


def pixels(value):
    return READER.pixels(READER.read(value)).astype(int)


def assert_looks_like(value, picture, within=3):
    assert np.abs(pixels(value) - pixels(encoded(picture))).mean() <= within


def dicom(values, colours, bits=8, **tags):
    dataset = pydicom.Dataset()
    dataset.PatientName, dataset.SOPClassUID = "Secret^Patient", pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(values, colours, bits)
    dataset.update(tags)
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def jpeg_dicom(**tags):
    dataset = pydicom.dcmread(io.BytesIO(dicom(QUARTERS, "YBR_FULL", **tags)))
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
    dataset.PixelData = pydicom.encaps.encapsulate([encoded(PICTURE, "JPEG", quality=95, subsampling=0)])
    dataset["PixelData"].VR = "OB"
    dataset.save_as(file := io.BytesIO())
    return file.getvalue()


def png_declaring(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return encoded(PICTURE)[:12] + header + struct.pack(">I", zlib.crc32(header)) + encoded(PICTURE)[33:]


SAME_PICTURE = {
    **{name: encoded(PICTURE, name, quality=95) for name in ("JPEG", "WEBP")},
    **{name: encoded(PICTURE, name) for name in ("BMP", "TIFF", "GIF")},
    "HEIC": (ROOT / "tests/files/quarters.heic").read_bytes(),
    "CMYK": encoded(PICTURE.convert("CMYK"), "JPEG", quality=95),
    "palette": encoded(PICTURE.quantize(4)),
    "phone MPO": encoded(PICTURE, "MPO", save_all=True, append_images=[Image.new("RGB", (20, 20))], quality=95),
    "DICOM RGB": dicom(QUARTERS, "RGB"),
    "DICOM YBR": dicom(np.asarray(PICTURE.convert("YCbCr")), "YBR_FULL"),
    "DICOM JPEG": jpeg_dicom(),
    "wrapped base64": base64.encodebytes(encoded(PICTURE)).decode(),
    "URL-safe base64": base64.urlsafe_b64encode(encoded(PICTURE)).decode().rstrip("="),
    "data URL": "data:image/jpeg;base64," + base64.b64encode(encoded(PICTURE)).decode(),
}
SAME_GREY = {
    "8-bit": encoded(Image.fromarray(GREY)),
    "16-bit PNG": encoded(Image.fromarray(GREY.astype(np.uint16) * 257)),
    "16-bit TIFF": encoded(Image.fromarray(GREY.astype(np.uint16) * 257), "TIFF"),
    "float TIFF": encoded(Image.fromarray(GREY.astype(np.float32) / 255), "TIFF"),
    "MONOCHROME2": dicom(GREY, "MONOCHROME2"),
    "MONOCHROME1": dicom(255 - GREY, "MONOCHROME1"),
    "12-bit DICOM": dicom(GREY.astype(np.uint16) * 16, "MONOCHROME2", 12),
    "windowed DICOM": dicom(GREY.astype(np.uint16) + 1000, "MONOCHROME2", 16, WindowCenter=1128, WindowWidth=256),
}
REFUSED = {
    "empty": (b"", "empty"),
    "cut JPEG": (encoded(PICTURE.resize((600, 400)), "JPEG")[:2000], "truncated"),
    "cut PNG": (encoded(PICTURE)[:100], "truncated"),
    "cut DICOM": (dicom(QUARTERS, "RGB")[:2000], "truncated"),
    "PDF": (encoded(PICTURE, "PDF"), "PDF"),
    "huge": (png_declaring(50_000, 50_000), "pixels"),
    "over the limit": (png_declaring(9_000, 9_000), "9,000 x 9,000"),
    "huge DICOM": (dicom(GREY, "MONOCHROME2", Rows=50_000, Columns=50_000), "50,000 x 50,000"),
    "DICOM that understates": (jpeg_dicom(Rows=8, Columns=8), "not the size"),
    "TIFF frames": (encoded(PICTURE, "TIFF", save_all=True, append_images=[PICTURE]), "several frames"),
    "DICOM frames": (dicom(np.stack([GREY, GREY]), "MONOCHROME2"), "several frames"),
    "a path": (str(ROOT / "tests/files/quarters.heic"), "never opened"),
    "an object": ({"x": 1}, "takes a picture"),
}


@pytest.mark.parametrize("name", SAME_PICTURE)
def test_every_format_gives_the_same_pixels(name):
    assert_looks_like(SAME_PICTURE[name], PICTURE)


@pytest.mark.parametrize("name", SAME_GREY)
def test_every_depth_of_grey_is_scaled_not_clipped_or_inverted(name):
    assert_looks_like(SAME_GREY[name], Image.fromarray(GREY).convert("RGB"), within=1)


@pytest.mark.parametrize("name", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_a_picture_stored_sideways_is_read_upright(name):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert_looks_like(encoded(PICTURE.transpose(Image.Transpose.ROTATE_90), name, exif=exif), PICTURE)


def test_a_colour_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"####").replace(b"bXYZ", b"rXYZ").replace(b"####", b"bXYZ")
    assert_looks_like(encoded(Image.fromarray(QUARTERS[..., ::-1]), icc_profile=swapped), PICTURE)
    assert READER.read(encoded(PICTURE, icc_profile=b"damaged")).warnings[0]["code"] == "profile_ignored"


def test_colours_hidden_by_transparency_do_not_count():
    def hiding(colour):
        picture = PICTURE.convert("RGBA")
        picture.paste((*colour, 0), (0, 0, 40, 40))
        return pixels(encoded(picture))

    assert np.array_equal(hiding((0, 0, 0)), hiding((255, 0, 255)))


def test_a_48_megapixel_photo_is_decoded_at_reduced_size():
    photo = encoded(PICTURE.resize((8000, 6000), Image.Resampling.NEAREST), "JPEG")
    reading = READER.read(photo)
    assert reading.shown == {"format": "JPEG", "width": 8000, "height": 6000}
    assert max(reading.content.size) < 400
    assert_looks_like(photo, PICTURE)


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_one_whole_picture_is_refused_in_little_memory(name):
    value, cause = REFUSED[name]
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            READER.read(value)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["JPEG", "WEBP", "TIFF", "GIF", "HEIC", "palette", "DICOM RGB"])
@pytest.mark.filterwarnings("ignore")
def test_a_corrupted_file_is_read_or_refused(name):
    generator = np.random.default_rng(0)
    for _ in range(40):
        data = np.frombuffer(SAME_PICTURE[name], np.uint8).copy()
        data[generator.integers(min(len(data), 600), size=3)] = generator.integers(256, size=3)
        try:
            assert pixels(data.tobytes()).shape == (32, 32, 3)
        except InputError as error:
            assert error.code in {"invalid_picture", "too_large", "several_frames"}
