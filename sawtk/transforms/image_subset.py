"""In-place image primitives on a subset of a batch, implemented in PyTorch for any device."""

import numpy as np
import torch
import torch.nn.functional as F

LEVEL_COUNT = 256
FIXED_POINT_ONE = 1 << 16
LUMA_WEIGHTS = (19595, 38470, 7471)  # ITU-R 601 weights of red, green and blue, in units of 2^-16


def copy_to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Return `array` as a tensor on `device`. A copy to a GPU uses pinned memory, so it does not synchronize."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def blend_images(base: torch.Tensor, images: torch.Tensor, factors: torch.Tensor) -> torch.Tensor:
    """Return base + factor * (images - base) for `factors` `[n]`, in float32 truncated to uint8 as in Pillow 12."""
    difference = images.float() - base
    factors = factors.float().view(-1, *[1] * (difference.ndim - 1))
    return (difference * factors).add_(base).clamp_(0, LEVEL_COUNT - 1).to(torch.uint8)


class ImageSubset:
    """The n images `batch[rows]` of a uint8 batch `[N, H, W, 3]`. Array parameters have one entry per image.

    Data is copied only from the host to the device, so no method synchronizes with a GPU.
    """

    def __init__(self, batch: torch.Tensor, rows: np.ndarray) -> None:
        self.batch = batch
        self.rows = rows
        self.height = batch.shape[1]
        self.width = batch.shape[2]
        self._device_rows = self.to_device(rows)

    def to_device(self, array: np.ndarray) -> torch.Tensor:
        return copy_to_device(array, self.batch.device)

    def compute_histograms(self) -> torch.Tensor:
        """Return the int32 pixel counts `[n, 3, 256]` of each level in each channel."""
        levels = self._read_channels()
        counts = levels.new_zeros((len(levels), 3, LEVEL_COUNT), dtype=torch.int32)
        return counts.scatter_add_(2, levels, counts.new_ones(1).expand_as(levels))

    def compute_gray_means(self) -> torch.Tensor:
        """Return each image's mean gray level, as float64 `[n]`."""
        return _convert_to_gray(self._read_images()).sum((1, 2, 3)).double() / (self.height * self.width)

    def apply_lookup_tables(self, tables: torch.Tensor) -> None:
        """Map levels through uint8 `tables`: `[n, 3, 256]`, or `[n, 1, 256]` to use one table for all channels."""
        mapped_levels = tables.expand(-1, 3, -1).gather(2, self._read_channels())
        self._write_images(mapped_levels.transpose(1, 2).unflatten(1, (self.height, self.width)))

    def blend_with_gray(self, factors: np.ndarray) -> None:
        """Interpolate between the grayscale image at factor 0 and the original at factor 1."""
        images = self._read_images()
        self._write_images(blend_images(_convert_to_gray(images), images, self.to_device(factors)))

    def blend_with_blur(self, factors: np.ndarray) -> None:
        """Interpolate between (3 x 3 sum + 4 * center) / 13 at factor 0 and the original at factor 1.

        The border pixels are unchanged.
        """
        images = self._read_images()
        interior = images[:, 1:-1, 1:-1]
        int16_images = images.short()
        column_sums = int16_images[:, :-2] + int16_images[:, 1:-1] + int16_images[:, 2:]
        box_sums = column_sums[:, :, :-2] + column_sums[:, :, 1:-1] + column_sums[:, :, 2:]
        blurred = (box_sums + 4 * int16_images[:, 1:-1, 1:-1] + 6) // 13
        interior.copy_(blend_images(blurred, interior, self.to_device(factors)))
        self._write_images(images)

    def warp_affine(self, matrices: np.ndarray) -> None:
        """Set pixel (x, y) to the pixel at floor(matrix @ (x, y, 1) / 2^16), or to black if that is out of bounds.

        `matrices` is int32 `[n, 2, 3]`.
        """
        x_coefficients, y_coefficients, offsets = self.to_device(matrices)[..., None, None].unbind(2)
        x, y = self._make_range(self.width), self._make_range(self.height)[:, None]
        source_x, source_y = ((x_coefficients * x + (y_coefficients * y + offsets)) >> 16).unbind(1)
        is_inside = (source_x >= 0) & (source_x < self.width) & (source_y >= 0) & (source_y < self.height)
        source_indices = ((source_y * self.width + source_x) * is_inside).flatten(1).long()[..., None].expand(-1, -1, 3)
        images = self._read_images()
        self._write_images(images.flatten(1, 2).gather(1, source_indices).view_as(images) * is_inside[..., None])

    def crop_padded_images(self, corners: np.ndarray, padding: int, reflect: bool) -> None:
        """Pad each side by `padding` pixels, and crop to the original size at `corners`, `[n, (left, top)]`."""
        padded = F.pad(self._read_images().permute(0, 3, 1, 2), [padding] * 4, "reflect" if reflect else "constant")
        windows = padded.unfold(2, self.height, 1).unfold(3, self.width, 1).permute(0, 2, 3, 4, 5, 1)
        left, top = self.to_device(corners).unbind(1)
        self._write_images(windows[self._make_range(len(windows)).long(), top, left])

    def flip_images(self, horizontal: bool) -> None:
        """Reverse the columns if `horizontal`, and otherwise the rows."""
        self._write_images(self._read_images().flip(2 if horizontal else 1))

    def resize_crops(self, boxes: np.ndarray) -> None:
        """Crop to `boxes`, `[n, (left, top, right, bottom)]`, and resize bilinearly to the original size."""
        left, top, right, bottom = self.to_device(boxes).float()[..., None].unbind(1)
        x = self._compute_grid_coordinates(left, right, self.width)
        y = self._compute_grid_coordinates(top, bottom, self.height)
        grid = torch.stack(torch.broadcast_tensors(x[:, None], y[..., None]), dim=-1)
        resized = F.grid_sample(self._read_images().permute(0, 3, 1, 2).float(), grid, align_corners=False)
        self._write_images(resized.round_().to(torch.uint8).permute(0, 2, 3, 1))

    def fill_boxes(self, boxes: np.ndarray, color: np.ndarray) -> None:
        """Fill `boxes`, `[n, (left, top, right, bottom)]`, with the uint8 `color` `[3]`."""
        left, top, right, bottom = self.to_device(boxes)[..., None, None].unbind(1)
        x, y = self._make_range(self.width), self._make_range(self.height)[:, None]
        is_inside = ((x >= left) & (x < right)) & ((y >= top) & (y < bottom))
        self._write_images(torch.where(is_inside[..., None], self.to_device(color), self._read_images()))

    def _read_images(self) -> torch.Tensor:
        return self.batch.index_select(0, self._device_rows)

    def _write_images(self, images: torch.Tensor) -> None:
        self.batch.index_copy_(0, self._device_rows, images)

    def _read_channels(self) -> torch.Tensor:
        """Return the levels as int64 `[n, 3, H * W]`."""
        return self._read_images().flatten(1, 2).transpose(1, 2).long()

    def _make_range(self, count: int) -> torch.Tensor:
        return torch.arange(count, dtype=torch.int32, device=self.batch.device)

    def _compute_grid_coordinates(self, start: torch.Tensor, stop: torch.Tensor, pixel_count: int) -> torch.Tensor:
        """Return the centers of `pixel_count` pixels from `start` to `stop`, scaled so that the image spans -1 to 1."""
        centers = start + (self._make_range(pixel_count) + 0.5) * (stop - start) / pixel_count
        return centers.clamp(start + 0.5, stop - 0.5) * (2 / pixel_count) - 1


def _convert_to_gray(images: torch.Tensor) -> torch.Tensor:
    red, green, blue = images.int().split(1, dim=-1)
    return (red * LUMA_WEIGHTS[0] + green * LUMA_WEIGHTS[1] + blue * LUMA_WEIGHTS[2] + FIXED_POINT_ONE // 2) >> 16
