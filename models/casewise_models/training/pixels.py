"""Decoded training pictures, kept on disk, and their augmentation."""

import math
from collections.abc import Iterable
from typing import IO

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from casewise_index.arrays import Array


class PixelFile:
    """Square pictures read back by row. A memory map would count against the process as it was read."""

    def __init__(self, file: IO[bytes], side: int, pictures: Iterable[Array]) -> None:
        self._file, self._shape = file, (side, side, 3)
        for picture in pictures:
            file.write(picture.tobytes())

    def __getitem__(self, rows: Array) -> Tensor:
        size = math.prod(self._shape)
        batch = bytearray()
        for row in rows:
            self._file.seek(int(row) * size)
            batch += self._file.read(size)
        return torch.from_numpy(np.frombuffer(batch, np.uint8).reshape(-1, *self._shape))


def augmented(pixels: Tensor, side: int, upright: bool, mirror: bool) -> Tensor:
    """Random zoom, shift, turn and lighting, for (batch, height, width, 3) pixels from 0 to 255."""
    count = len(pixels)

    def within(reach: float, *shape: int) -> Tensor:
        return (2 * torch.rand(count, *shape, device=pixels.device) - 1) * reach

    angle = within(0.15 if upright else math.pi)
    zoom = (within(0.2, 1) + within(0.08, 2) - 0.1).exp()
    if mirror:
        zoom[:, 0] *= within(1).sign()
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(count, 2, 2)
    transform = torch.cat([turn * zoom[:, None, :], within(0.12, 2, 1)], 2)
    grid = functional.affine_grid(transform, [count, 3, side, side], align_corners=False)
    moved = functional.grid_sample(pixels.permute(0, 3, 1, 2).float(), grid, "bilinear", "reflection", False)

    moved = moved.permute(0, 2, 3, 1).contiguous()
    grey, level = moved.mean(3, keepdim=True), moved.mean((1, 2), keepdim=True)
    lit = moved + within(0.2, 1, 1, 1) * (moved - grey) + within(0.2, 1, 1, 1) * (moved - level)
    return (lit * (1 + within(0.15, 1, 1, 1) + within(0.05, 1, 1, 3))).clamp(0, 255)
