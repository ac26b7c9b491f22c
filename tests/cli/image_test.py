"""Images as cameras and editors save them, against what Pillow reads."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from PIL import ExifTags, Image, ImageOps

WEFT = os.environ["WEFT_COMMAND"]
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)


class Images(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_on(self, types: list[str], *files: str) -> subprocess.CompletedProcess[str]:
        """Runs a model that returns its inputs, which are i0, i1, ..."""
        inputs = ", ".join(f"{each} i{k}" for k, each in enumerate(types))
        outputs = ", ".join(f"{each} o{k}" for k, each in enumerate(types))
        nodes = " ".join(f"o{k} = Identity(i{k})" for k in range(len(types)))
        text = f'<ir_version: 8, opset_import: ["" : 17]> same ({inputs}) => ({outputs}) {{ {nodes} }}'
        onnx.save(onnx.parser.parse_model(text), self.home / "model.onnx")
        words = [WEFT, "run", "model.onnx", "--no-cache", "-o", "out", "--input", *files]
        return subprocess.run(words, cwd=self.home, capture_output=True, text=True, timeout=300, check=False)

    def read(self, types: list[str], *files: str) -> list[np.ndarray]:
        result = self.run_on(types, *files)
        self.assertEqual(result.returncode, 0, result.stderr)
        return [np.load(self.home / f"out/output_{k}.npy") for k in range(len(types))]

    def test_a_photograph_is_turned_as_its_exif_says(self) -> None:
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = orientation
            Image.fromarray(PIXELS).save(self.home / "photo.jpg", exif=exif, quality=100, subsampling=0)
            with Image.open(self.home / "photo.jpg") as saved:
                expected = np.asarray(ImageOps.exif_transpose(saved), int)
            [pixels] = self.read(["uint8[h, w, 3]"], "photo.jpg")
            # JPEG leaves decoders some freedom in rounding.
            np.testing.assert_allclose(pixels, expected, atol=3, err_msg=f"orientation {orientation}")

    def test_exif_counts_in_a_png_and_after_a_comment(self) -> None:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        Image.fromarray(PIXELS).save(self.home / "photo.png", exif=exif)
        Image.fromarray(PIXELS).save(self.home / "photo.jpg", exif=exif, quality=100, subsampling=0)
        plain = (self.home / "photo.jpg").read_bytes()
        (self.home / "photo.jpg").write_bytes(plain[:2] + b"\xff\xfe\x00\x06note" + plain[2:])
        for name in ["photo.png", "photo.jpg"]:
            [pixels] = self.read(["uint8[h, w, 3]"], name)
            np.testing.assert_allclose(pixels, np.rot90(PIXELS, -1).astype(int), atol=4, err_msg=name)

    def test_sixteen_bits_are_kept(self) -> None:
        depths = np.arange(60, dtype=np.uint16).reshape(6, 10) * 1001
        Image.fromarray(depths).save(self.home / "depth.png")
        types = [f"{name}[1, 6, 10]" for name in ["float", "uint16", "uint8"]]
        floats, words, small = self.read(types, *3 * ["depth.png"])
        np.testing.assert_allclose(floats[0], depths / 65535, rtol=1e-6)
        np.testing.assert_array_equal(words[0], depths)
        np.testing.assert_array_equal(small[0], np.round(depths / 257))

    def test_transparency_is_laid_on_white_unless_the_model_takes_it(self) -> None:
        figure = Image.fromarray(np.dstack([PIXELS, PIXELS[::-1, :, 0]]))
        figure.save(self.home / "figure.png")
        on_white = Image.alpha_composite(Image.new("RGBA", figure.size, "white"), figure)
        rgba, rgb, grey = self.read([f"uint8[6, 10, {n}]" for n in [4, 3, 1]], *3 * ["figure.png"])
        np.testing.assert_array_equal(rgba, figure)
        np.testing.assert_allclose(rgb, np.asarray(on_white.convert("RGB"), int), atol=1)
        np.testing.assert_allclose(grey[..., 0], np.asarray(on_white.convert("L"), int), atol=1)

    def test_a_palette_and_its_transparent_entry_are_read(self) -> None:
        icon = Image.fromarray(PIXELS).quantize(4)
        icon.save(self.home / "icon.png", transparency=0, bits=2)
        wanted = np.where(np.asarray(icon)[..., None] == 0, 255, np.asarray(icon.convert("RGB")))
        np.testing.assert_array_equal(self.read(["uint8[h, w, 3]"], "icon.png")[0], wanted)

    def test_a_crop_rounds_its_margins_as_torchvision_does(self) -> None:
        Image.fromarray(PIXELS).save(self.home / "a.png")
        [pixels] = self.read(["uint8[h, w, 3]"], "a.png", "--crop", "3x5")
        np.testing.assert_array_equal(pixels, PIXELS[2:5, 2:7])

    def test_images_without_names_each_suit_their_own_input(self) -> None:
        Image.fromarray(PIXELS).save(self.home / "a.png")
        types = ["uint8[1, 6, 10, 3]", "uint8[1, 3, 6, 10]"]
        for files in [("a.png", "a.png"), ("a.png", "i0=a.png")]:
            last, first = self.read(types, *files)
            np.testing.assert_array_equal(last[0], PIXELS)
            np.testing.assert_array_equal(first[0], PIXELS.transpose(2, 0, 1))

    def test_a_batch_without_channels_gets_one_grey_image(self) -> None:
        Image.fromarray(PIXELS[..., 0]).save(self.home / "grey.png")
        [pixels] = self.read(["uint8[n, 6, 10]"], "grey.png")
        np.testing.assert_array_equal(pixels, PIXELS[None, ..., 0])

    def test_half_an_image_is_refused(self) -> None:
        for ending in ["png", "jpg", "ppm", "bmp", "gif", "tga"]:
            file = self.home / f"half.{ending}"
            Image.fromarray(np.tile(PIXELS, (8, 8, 1))).save(file)
            os.truncate(file, file.stat().st_size // 2)
            result = self.run_on(["uint8[h, w, 3]"], file.name)
            self.assertEqual(result.returncode, 1, ending)
            self.assertIn("is damaged" if ending in ("png", "jpg") else "PNG or JPEG", result.stderr)


if __name__ == "__main__":
    unittest.main()
