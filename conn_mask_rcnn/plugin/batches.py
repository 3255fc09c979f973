"""Between Detectron2's list of dicts and the networks' `Batch`."""

from typing import Any

import torch
from detectron2.structures import BitMasks, Boxes, ImageList, Instances
from torch import Tensor

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.regions import mask_boxes
from conn_mask_rcnn.networks.structures import UNOWNED, Batch

Inputs = list[dict[str, Any]]


def swap_channels(images: Tensor, image_format: str) -> Tensor:
    """(..., 3, H, W) from RGB to INPUT.FORMAT, or back."""
    if image_format not in ("RGB", "BGR"):
        raise UserError(f"INPUT.FORMAT is {image_format!r}: use RGB or BGR")
    return images if image_format == "RGB" else images.flip(-3)


def batch_to_inputs(batch: Batch, image_format: str) -> Inputs:
    """What GeneralizedRCNN trains on. An image without objects has 0 x H x W masks."""
    labels = batch.labels
    present = torch.zeros_like(batch.classes).scatter_(1, labels.flatten(1).long(), 1)
    image_indices, ids = present[:, 1:UNOWNED].nonzero(as_tuple=True)
    masks = labels[image_indices] == (ids + 1).view(-1, 1, 1)
    counts = image_indices.bincount(minlength=len(labels)).tolist()
    fields = masks, mask_boxes(masks), batch.classes[image_indices, ids + 1]
    images = swap_channels(batch.images, image_format)
    return [
        {
            "image": image,
            "instances": Instances(
                tuple(image.shape[1:]),
                gt_masks=BitMasks(image_masks),
                gt_boxes=Boxes(boxes),
                gt_classes=classes,
            ),
        }
        for image, image_masks, boxes, classes in zip(
            images, *(field.split(counts) for field in fields), strict=True
        )
    ]


def inputs_to_batch(inputs: Inputs, image_format: str, canvas: int, device: torch.device) -> Batch:
    """The output of Detectron2's DatasetMapper, squashed to `canvas`, or padded if that is 0."""
    images, labels = [], []
    for sample in inputs:
        image = swap_channels(sample["image"].to(device).float(), image_format)
        ids = _paint_ids(sample["instances"], image)
        if canvas:
            image = resize(image[None], (canvas, canvas), antialias=True)[0]
            ids = torch.nn.functional.interpolate(ids[None], canvas, mode="nearest-exact")[0]
        images.append(image)
        labels.append(ids)
    return Batch(
        images=ImageList.from_tensors(images, pad_value=128).tensor,
        labels=ImageList.from_tensors(labels).tensor.squeeze(1),
        classes=torch.zeros(len(inputs), UNOWNED + 1, dtype=torch.int64, device=device),
        merged=torch.zeros(len(inputs), dtype=torch.bool, device=device),
    )


def _paint_ids(instances: Instances, image: Tensor) -> Tensor:
    """(1, H, W) uint8 ids, largest instance first."""
    ids = torch.zeros_like(image[:1], dtype=torch.uint8)
    if len(instances):
        if not instances.has("gt_masks"):
            raise UserError("training needs MODEL.MASK_ON True")
        bits = instances.gt_masks
        if not isinstance(bits, BitMasks):
            bits = BitMasks.from_polygon_masks(bits, *instances.image_size)
        masks = sorted(bits.tensor.to(image.device), key=torch.sum, reverse=True)
        for number, mask in enumerate(masks, start=1):
            ids[0, mask] = min(number, UNOWNED)
    return ids
