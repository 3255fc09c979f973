"""Every key that the project adds to Detectron2's.

A weights file takes the default of any key that is newer than the file. So a new key's default
must leave existing networks as they are.
"""

from typing import Any

from fvcore.common.config import CfgNode

DEFAULTS: dict[str, Any] = {
    "MODEL": {
        "CONNECTIVITY": {
            # "N4", "N8" or "N12": the C channels of the cube. "SEG" is the binary baseline.
            "NEIGHBORHOOD": "N8",
            # Any other neighbourhood, in place of that one: (dy, dx) pairs, in pixels of the cube.
            # Each brings its opposite, so [[0, 1], [1, 0], [3, 0]] makes 6 channels.
            "OFFSETS": (),
            # k: a pixel is salient when it has at least this many agreed links.
            "MIN_LINKS": 1,
            # Weight of a soft IoU loss beside the paper's cross-entropy.
            "IOU_WEIGHT": 0.0,
            # Extra cross-entropy weight near outlines.
            "EDGE_WEIGHT": 0.0,
            # Further terms, as pairs of a name in LOSS_REGISTRY and a weight.
            "EXTRA_LOSSES": (),
        },
        "ENCODER": {
            # A timm model, with the tag of its weights on the Hugging Face hub.
            "NAME": "resnet50.tv_in1k",
            # False trains from scratch.
            "PRETRAINED": True,
            # A local copy of those weights, for a machine that cannot reach the hub.
            "FILE": "",
            # The four of timm's feature maps that the decoder gets, shallow to deep.
            "FEATURES": (-4, -3, -2, -1),
            # Above 0, a vision transformer's patches get this side. Larger ones make it faster.
            "PATCH": 0,
            # The share of a vision transformer's 2 x 2 token windows that merge into one token
            # after the first of FEATURES. The most uniform ones do, which makes it faster.
            "MERGE": 0.0,
            # Above 0, the encoder is frozen and its linear layers learn updates of this rank.
            "LORA_RANK": 0,
        },
        "CONNNET": {
            # "fpn", "blitznet", "deeplab", "fcn8", "detail" (for vision transformers), or your
            # own in DECODER_REGISTRY.
            "DECODER": "fpn",
            # Channels in the decoder's widest layers.
            "DIM": 256,
            # "res2" to "res5": the stage that gets the non-local block. "" for none.
            "NON_LOCAL_STAGE": "res4",
            # Above 0, every image is squashed to a square of this side, which makes shapes static.
            "CANVAS": 0,
        },
        "INSTANCES": {
            # How ConnInstanceNet tells objects apart. "dividing" links the cells of the whole
            # image, and shares the salient pixels among the groups. "grouping" gives each group an
            # outline of its own. "regions" detects boxes and predicts a cube in each. Or your own,
            # in INSTANCE_HEAD_REGISTRY.
            "HEAD": "regions",
            # The most instances that it finds in an image.
            "REGIONS": 8,
            # The head's width, and its rounds of grouping or its blocks of attention.
            "DIM": 192,
            "DEPTH": 2,
            # Instances that score less are left out, in scoring and by default in prediction.
            "SCORE_THRESHOLD": 0.3,
        },
        # Run a transformer's linear layers in 8-bit integers when predicting on a CPU.
        "INT8": False,
        # Let MODEL.WEIGHTS be a pickle (Detectron2's own .pkl files). Opening one can run code.
        "ALLOW_PICKLE": False,
    },
    "DATASETS": {
        # Scored together every TEST.EVAL_PERIOD iterations, to choose model_best.
        "VAL": (),
        # The share of each batch that each set of DATASETS.TRAIN gets. () pools their images.
        "TRAIN_SHARES": (),
        # Sets of DATASETS.TRAIN that label every object, salient or not. They teach the dividing
        # head only which pixels belong together.
        "GROUPING_ONLY": (),
        # An image is drawn once for each of its instances, up to this many times in an epoch.
        # Above 1, more of the training goes into telling neighbours apart.
        "MAX_REPEATS": 1,
        # The classes of an R-CNN that has several, in its own order, and their ids in COCO results.
        # Training fills them in from DATASETS.TRAIN, whose classes it merges by name.
        "CLASS_NAMES": (),
        "CLASS_IDS": (),
        # In a binary set, a connected component of at least this share of the image is an instance.
        "MIN_COMPONENT_AREA": 0.002,
    },
    "DATALOADER": {
        # Augment whole batches on the device, as INPUT.AUGMENT says. False: Detectron2's loader.
        "BATCHED": False,
        # Decoded images stay on the device if they fit in this share of its free memory.
        "CACHE_SHARE": 0.4,
    },
    "INPUT": {
        "AUGMENT": {
            # The range of the random rescaling. Above 1, the image is cropped.
            "ZOOM": (0.75, 1.25),
            # The largest stretch of the aspect ratio, and the largest rotation in degrees.
            "STRETCH": 1.0,
            "ROTATION": 0.0,
            # The largest relative change of brightness, contrast and saturation.
            "COLOR": 0.0,
            # The shares of images that are shrunk to a thumbnail and enlarged again, that get
            # another image's object pasted in, and that are replaced by an object-free crop or a
            # generated texture.
            "BLUR": 0.0,
            "PASTE": 0.0,
            "EMPTY": 0.0,
            # The shares that are cropped until the subject fills them, and that are replaced by a
            # collage of up to 25 objects of the batch.
            "CLOSE": 0.0,
            "COLLAGE": 0.0,
            # Names in AUGMENTATION_REGISTRY, applied after the above.
            "EXTRA": (),
        },
    },
    "SOLVER": {
        # "SGD", "AdamW" (plain Adam when WEIGHT_DECAY is 0), or "Muon" (Jordan et al.), which takes
        # AdamW's rates and learns more from small batches. No CUDA graph replays Muon.
        "OPTIMIZER": "SGD",
        # The learning rate of a pretrained encoder, relative to BASE_LR.
        "ENCODER_LR_FACTOR": 1.0,
        # Where WarmupCosineLR ends, relative to BASE_LR.
        "FINAL_LR_FACTOR": 0.0,
        # The shares of MAX_ITER that train only the new layers, and then only the encoder.
        "STAGES": (0.0, 0.0),
        # The modules that training leaves as they are, by the ends of their names, such as
        # ("encoder", "decoder"). They need no backward pass.
        "FROZEN": (),
        # BatchNorms keep the statistics that they have: for fine-tuning on small batches.
        "FREEZE_NORM_STATS": False,
        # A ConnNet learns the answers of its MODEL.WEIGHTS where they are right, and the labels
        # where they are far off: to mend a fault or to get faster, without losing what it knew.
        "DISTILL": False,
        # Above 0, stop after this many iterations of the schedule that MAX_ITER sets.
        "STOP_ITER": 0,
        # Run a fixed-canvas model through torch.compile on a GPU. It pays on long schedules.
        "COMPILE": False,
        # On one GPU, replay the step of a ConnNet or ConnInstanceNet as a CUDA graph.
        "CUDA_GRAPH": True,
        # Mixed precision, on a GPU or CPU that has bfloat16. Detectron2's AMP needs a GPU.
        "BFLOAT16": False,
        # Above 0, the limit on the norm of all gradients together. CLIP_GRADIENTS clips each alone.
        "MAX_GRAD_NORM": 0.0,
        # Names in HOOK_REGISTRY, which run after each step, before validation.
        "HOOKS": (),
    },
    "TEST": {
        # The validation score that chooses model_best. "" takes max_f, or map_r_50 for instances.
        "SELECT_BY": "",
        # Keep each test set's maps and instances in OUTPUT_DIR/inference, for `connnet report`.
        "SAVE_PREDICTIONS": True,
        # In a photo of over 0.5 MP, outlines follow its matte. False resizes plainly.
        "REFINE_EDGES": True,
        # ConnNet's test-time augmentation, switched on by Detectron2's TEST.AUG.ENABLED.
        "AUG": {"SCALES": (0.5, 0.75, 1.0, 1.25, 1.5)},
    },
}


def add_connectivity_config(cfg: CfgNode) -> None:
    """Add the project's keys to `cfg`. Keys that it already has keep their values."""
    _add_missing(cfg, DEFAULTS)


def _add_missing(node: CfgNode, defaults: dict[str, Any]) -> None:
    for key, value in defaults.items():
        if isinstance(value, dict):
            _add_missing(node.setdefault(key, type(node)()), value)
        else:
            node.setdefault(key, value)
