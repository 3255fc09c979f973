"""The groups of rows, in the order in which they run. Those named gpu-* need a GPU."""

from typing import NamedTuple


class Group(NamedTuple):
    function: str  # in this package. It takes a `Workload` and yields rows
    summary: str
    reads_users_sets: bool = False  # the others get a dataset folder of their own


GROUPS = {
    "gpu-instances": Group("calls.instances_on_gpu", "instances against stock Mask R-CNN"),
    "gpu-predict": Group("commands.predict_folder", "connnet predict of DUTS-TE"),
    "gpu-rcnn": Group("calls.conn_mask_rcnn", "Conn Mask R-CNN against Detectron2's defaults"),
    "gpu-cube": Group("calls.cube_to_mask", "cube to mask as a share of inference"),
    "gpu-heads": Group("training.mask_heads", "a training step with each mask head"),
    "gpu-train-instances": Group("training.instances", "training instances against stock"),
    "gpu-train-objects": Group("training.objects_fast", "training objects-fast"),
    "gpu-parity": Group("parity.zoo", "the fast path's accuracy against eager PyTorch", True),
    "gpu-rcnn-parity": Group("parity.few_proposals", "what few proposals cost in AP", True),
    "cpu-objects": Group("calls.objects_fast", "objects-fast against eager PyTorch"),
    "cpu-large-jpegs": Group("calls.large_jpegs", "the fast models' masks of 2 and 12 MP JPEGs"),
    "cpu-u2net": Group("u2net.against_u2net", "the object models against U2-Net"),
    "cpu-instances": Group("calls.instances_on_cpu", "instances against stock Mask R-CNN"),
    "cpu-rcnn": Group("calls.conn_mask_rcnn", "Conn Mask R-CNN against Detectron2's defaults"),
    "cpu-cube": Group("calls.cube_to_mask", "cube to mask as a share of inference"),
    "cpu-parity": Group("parity.zoo", "the fast path's accuracy against eager PyTorch", True),
    "cpu-rcnn-parity": Group("parity.few_proposals", "what few proposals cost in AP", True),
    "help": Group("commands.show_help", "connnet --help"),
    "first-start": Group("commands.predict_first", "connnet predict with an empty cache"),
    "cold-start": Group("commands.predict_one", "connnet predict of one photo"),
    "huge-photos": Group("commands.predict_huge", "connnet predict at 12 and 50 MP"),
    "serve": Group("serving.throughput", "connnet serve with 8 clients against a loop"),
    "convert": Group("commands.convert_duts", "connnet convert of DUTS-TR"),
    "evaluate": Group("commands.evaluate_maps", "connnet evaluate maps against PySODMetrics"),
    "tenfold": Group("commands.tenfold", "ten times the images in predict, convert and evaluate"),
    "outlines": Group("quality.outlines", "refined against bilinear outlines at 12 MP"),
    "matte-error": Group("mattes.errors", "the error of mattes against closed form"),
    "matte-time": Group("mattes.times", "the time of mattes against closed form"),
    "video": Group("video.steadiness", "a video's masks against those of single frames"),
    "subjects": Group("subjects.lost_subjects", "subjects lost in thumbnails and crops", True),
    "empty": Group("quality.empty_results", "object-free images that come out empty"),
}
