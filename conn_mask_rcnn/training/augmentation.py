"""The one training augmentation: batched, on any device, and drawn from torch's seeded generator.

No step depends on a tensor's value, so a CUDA graph can replay it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch
from fvcore.common.config import CfgNode
from torch import Tensor
from torch.nn import functional as F

from conn_mask_rcnn.config import kind_of
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.regions import mask_boxes, pixel_centers
from conn_mask_rcnn.networks.structures import UNOWNED, Batch
from conn_mask_rcnn.registries import AUGMENTATION_REGISTRY
from conn_mask_rcnn.training.collages import make_collages
from conn_mask_rcnn.training.draws import chance, uniform, unit_square
from conn_mask_rcnn.training.samples import Canvases
from conn_mask_rcnn.training.textures import random_textures

_PADDING_GREY = 118.0
_EMPTY_WINDOW_TRIES = 12
# A close crop's sides, as shares of those of the box around everything salient.
_CLOSE_WINDOW = (0.65, 1.0)
_THUMBNAIL_SIDES = (28, 144)


def training_size(cfg: CfgNode) -> int:
    """The side of the squares that the model trains on."""
    return int(
        cfg.MODEL.CONNNET.CANVAS if kind_of(cfg).has_canvas else max(cfg.INPUT.MIN_SIZE_TRAIN)
    )


@dataclass(frozen=True)
class Augmentation:
    """INPUT.AUGMENT, whose keys describe the fields."""

    size: int
    squash: bool
    flip: str = "horizontal"
    zoom: tuple[float, float] = (1.0, 1.0)
    stretch: float = 1.0
    rotation: float = 0.0
    color: float = 0.0
    blur: float = 0.0
    paste: float = 0.0
    empty: float = 0.0
    close: float = 0.0
    collage: float = 0.0
    extra: Sequence[Callable[[Batch], Batch]] = ()

    @classmethod
    def from_config(cls, cfg: CfgNode) -> "Augmentation":
        values: dict[str, Any] = {
            field.name: cfg.INPUT.AUGMENT.get(field.name.upper()) for field in fields(cls)
        }
        if (flip := cfg.INPUT.RANDOM_FLIP) not in ("horizontal", "vertical", "none"):
            raise UserError(f"INPUT.RANDOM_FLIP is {flip!r}: use horizontal, vertical or none")
        extra = [AUGMENTATION_REGISTRY.get(name)(cfg) for name in cfg.INPUT.AUGMENT.EXTRA]
        values |= {"size": training_size(cfg), "squash": kind_of(cfg).has_canvas}
        values |= {"flip": flip, "extra": extra}
        return cls(**values)

    def __call__(self, canvases: Canvases) -> Batch:
        pixels, sizes = canvases.pixels.permute(0, 3, 1, 2), canvases.sizes
        labels = pixels[:, 3:].float()
        points = self._window_points(labels, sizes)
        if self.empty:
            emptied = chance(self.empty, sizes)
            empty_points, is_free = _empty_window_points(labels, sizes, self.size)
            cropped = emptied & is_free & chance(0.5, sizes)
            points = torch.where(cropped, empty_points, points)
        images, labels = _sample(pixels[:, :3].float(), labels, points, sizes)
        if self.empty:
            images = torch.where(emptied & ~cropped, random_textures(images), images)
            labels = labels * (cropped | ~emptied)
        classes = canvases.classes
        if self.paste:
            images, labels, classes = self._paste_objects(images, labels, classes)
        merged, grouping_only = canvases.merged, canvases.grouping_only
        if self.collage:
            chosen = chance(self.collage, sizes)
            collage = make_collages(Batch(images, labels, classes, merged))
            images = torch.where(chosen, collage.images, images)
            labels = torch.where(chosen, collage.labels, labels)
            classes = torch.where(chosen.view(-1, 1), collage.classes, classes)
            merged, grouping_only = merged & ~chosen.flatten(), grouping_only & ~chosen.flatten()
        if self.blur:
            images = torch.where(chance(self.blur, sizes), _as_thumbnails(images), images)
        if self.color:
            images = self._shift_colors(images)
        batch = Batch(images, labels.squeeze(1).to(torch.uint8), classes, merged, grouping_only)
        for augment in self.extra:
            batch = augment(batch)
        return batch

    def _window_points(self, labels: Tensor, sizes: Tensor) -> Tensor:
        """(N, S, S, 2) source pixels that a rescaled, turned, cropped and flipped window shows."""
        extent = sizes.view(-1, 1, 1, 2)
        window = extent if self.squash else extent.amin(-1, keepdim=True)
        stretch = uniform(-1, 1, sizes) * math.log(self.stretch) / 2
        window = window * torch.cat([stretch, -stretch], -1).exp() / uniform(*self.zoom, sizes)
        center = extent / 2 + (torch.rand_like(extent) - 0.5) * (extent - window)
        if self.close:
            low, high = mask_boxes(labels != 0).view(-1, 1, 1, 4).chunk(2, dim=-1)
            is_close = chance(self.close, sizes) & (high > low).all(-1, keepdim=True)
            tight = (high - low) * uniform(*_CLOSE_WINDOW, sizes)
            tight = tight if self.squash else tight.amin(-1, keepdim=True)
            shift = (torch.rand_like(extent) - 0.5) * (high - low - tight)
            window = torch.where(is_close, tight, window)
            center = torch.where(is_close, (low + high) / 2 + shift, center)
        x, y = unit_square(self.size, sizes).split(1, dim=-1)
        sign = 1 - 2 * chance(0.5, sizes).float()
        x, y = (
            x * sign if self.flip == "horizontal" else x,
            y * sign if self.flip == "vertical" else y,
        )
        x, y = x * window[..., :1], y * window[..., 1:]
        angle = uniform(-1, 1, sizes) * math.radians(self.rotation) * chance(0.5, sizes)
        cos, sin = angle.cos(), angle.sin()
        return center + torch.cat([x * cos - y * sin, x * sin + y * cos], dim=-1)

    def _paste_objects(
        self, images: Tensor, labels: Tensor, classes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Put the largest instance of another image in front, where it hides under half."""
        shift = max(1, len(images) // 2)
        donors = torch.cat([images, labels == 1], dim=1).roll(shift, 0)
        offset = torch.cat([uniform(-0.5, 0.5, images) for _ in "xy"], dim=-1)
        grid = (2 * unit_square(self.size, images) + offset) / uniform(0.5, 1.0, images)
        colors, alpha = F.grid_sample(donors, grid, align_corners=False).split(3, dim=1)
        largest_id = (labels * (labels != UNOWNED)).amax((1, 2, 3), keepdim=True)
        salient = labels != 0
        hidden = (alpha * salient).sum((1, 2, 3), keepdim=True)
        fits = (hidden < 0.5 * salient.sum((1, 2, 3), keepdim=True)) & (largest_id < UNOWNED - 1)
        alpha = alpha * (fits & chance(self.paste, images))
        new_id = largest_id + 1
        classes = classes.scatter(1, new_id.view(-1, 1).long(), classes[:, 1:2].roll(shift, 0))
        return torch.lerp(images, colors, alpha), torch.where(alpha > 0.5, new_id, labels), classes

    def _shift_colors(self, images: Tensor) -> Tensor:
        brightness, contrast, saturation = (
            uniform(1 - self.color, 1 + self.color, images) for _ in range(3)
        )
        is_colorful = ~chance(self.color / 5, images)
        grey = images.mean(1, keepdim=True)
        images = torch.lerp(grey, images, saturation * is_colorful)
        images = torch.lerp(grey.mean((2, 3), keepdim=True), images, contrast)
        return (images * brightness).clamp(0, 255)


def _as_thumbnails(images: Tensor) -> Tensor:
    """(N, 3, S, S), each shrunk to a random small size and enlarged again."""
    size, (smallest, largest) = images.shape[-1], _THUMBNAIL_SIDES
    sides = uniform(math.log(smallest), math.log(largest), images).exp().round().clamp(max=size)
    cells = torch.arange(largest, device=images.device).unsqueeze(1) + 0.5
    # (N, 1, largest, S): triangle filters, which serve both ways.
    taps = (1 - (pixel_centers(size, images) * sides - cells).abs()).relu() * (cells < sides)
    shrink, enlarge = F.normalize(taps, p=1, dim=3), F.normalize(taps, p=1, dim=2)
    return enlarge.mT @ (shrink @ images @ shrink.mT) @ enlarge


def _look_up(maps: Tensor, points: Tensor, mode: str) -> Tensor:
    """(N, C, S, S) maps at (N, h, w, 2) points in pixels, as (N, C, h, w)."""
    return F.grid_sample(maps, points * (2 / maps.shape[-1]) - 1, mode, align_corners=False)


def _sample(images: Tensor, labels: Tensor, points: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    extent = sizes.view(-1, 1, 1, 2)
    inside = ((points >= 0) & (points <= extent)).all(-1).unsqueeze(1)
    points = torch.minimum(points.clamp(min=0.5), extent - 0.5)
    images = torch.where(inside, _look_up(images, points, "bilinear"), _PADDING_GREY)
    # The nearest id alone would give jagged outlines, so interpolation decides what is salient.
    salient = _look_up((labels != 0).float(), points, "bilinear") >= 0.5
    ids = _look_up(labels, points, "nearest")
    ids = torch.where(ids != 0, ids, F.max_pool2d(ids, 3, stride=1, padding=1))
    return images, ids * (salient & inside)


def _empty_window_points(labels: Tensor, sizes: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """(N, size, size, 2) points of a window, and (N, 1, 1, 1) whether it is free of objects."""
    shape, extent = (len(sizes), _EMPTY_WINDOW_TRIES, 1, 2), sizes.view(-1, 1, 1, 2)
    windows = extent.amin(-1, keepdim=True) * (0.2 + 0.4 * torch.rand(shape, device=sizes.device))
    centers = extent / 2 + (torch.rand_like(windows) - 0.5) * (extent - windows)
    probes = centers + 1.2 * windows * unit_square(24, sizes).view(1, 1, -1, 2)
    free = (_look_up(labels, probes, "nearest") == 0).all(-1).view(*shape[:3], 1)
    room, best = (windows.prod(-1, keepdim=True) * free).max(1, keepdim=True)
    window, center = (values.gather(1, best.expand(-1, -1, -1, 2)) for values in (windows, centers))
    # Half of the windows are tiled in mirror image, or blur alone would give them all away.
    tiles = torch.where(chance(0.5, sizes), uniform(1.5, 3, sizes), 1.0)
    folded = 0.5 - ((unit_square(size, sizes) * tiles + 0.5) % 2 - 1).abs()
    return center + window * folded, room > 0
