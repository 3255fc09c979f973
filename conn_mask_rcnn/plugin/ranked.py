"""All of a model's ranked detections, which papers score, beside those that `predict` keeps.

They may overlap and be many, so they are kept as COCO results, whose masks are RLE.
"""

from typing import Any

from detectron2.modeling.postprocessing import detector_postprocess
from detectron2.structures import Instances

from conn_mask_rcnn.media.rle import encode_mask
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.structures import Logits

# Each has "segmentation", "score" and "category_id".
CocoResults = list[dict[str, Any]]

# An input that has True under WANTS_RANKED gets an output with COCO results under RANKED.
WANTS_RANKED, RANKED = "wants_ranked", "ranked"

# A hundred masks of a large photo would take gigabytes.
_PASTED_AT_ONCE = 8


def coco_results(detections: Instances) -> CocoResults:
    """For detections with (K, H, W) bool masks."""
    found = detections.to("cpu")
    fields = found.pred_masks.numpy(), found.scores.tolist(), found.pred_classes.tolist()
    return [
        {"segmentation": encode_mask(mask), "score": score, "category_id": category}
        for mask, score, category in zip(*fields, strict=True)
    ]


def rcnn_results(detections: Instances, height: int, width: int) -> CocoResults:
    """What Detectron2 itself makes of the output of an R-CNN's ROI heads."""
    results = []
    for start in range(0, len(detections), _PASTED_AT_ONCE):
        some = detections[start : start + _PASTED_AT_ONCE]
        results += coco_results(detector_postprocess(some, height, width))
    return results


def network_results(kept: Instances, logits: Logits, score_threshold: float) -> CocoResults:
    """The kept instances as they are, and then those below the threshold, each with its own mask.

    A lower threshold would not do, since a doubtful instance would then take pixels from sure ones.
    `logits` is the network's answer for one image, with no instance left out.
    """
    assert logits.instances is not None and logits.scores is not None
    results = coco_results(kept)
    for index in (logits.scores[0] < score_threshold).nonzero().flatten().tolist():
        mask = resize(logits.instances[:, index, None], kept.image_size)[0, 0] > 0
        if mask.any():
            results.append(
                {
                    "segmentation": encode_mask(mask.cpu().numpy()),
                    "score": logits.scores[0, index].item(),
                    "category_id": 0 if logits.classes is None else int(logits.classes[0, index]),
                }
            )
    return results
