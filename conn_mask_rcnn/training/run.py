"""A whole run, from a config to its scores."""

import hashlib
import logging
from contextlib import nullcontext
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.utils import comm

from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.checkpoints.run_folder import RunFolder
from conn_mask_rcnn.checkpoints.zoo import find_weights, has_trained_weights, is_foreign
from conn_mask_rcnn.config import kind_of
from conn_mask_rcnn.config.dumps import dump_config
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.plugin.initialization import initialize_model
from conn_mask_rcnn.training.evaluation import Results
from conn_mask_rcnn.training.loader import load_datasets
from conn_mask_rcnn.training.logs import logging_to
from conn_mask_rcnn.training.processes import set_up_process
from conn_mask_rcnn.training.trainer import Trainer

logger = logging.getLogger(__name__)


def train(cfg: CfgNode, *, resume: bool = False, overwrite: bool = False) -> Results:
    """Train in OUTPUT_DIR, then score DATASETS.TEST. The main process gets the percentages."""
    trainer = Trainer(cfg, overwrite=overwrite)
    trainer.resume_or_load(resume=resume)
    trainer.train()
    return trainer.results


def evaluate(cfg: CfgNode, *, resume: bool = False) -> Results:
    """Score MODEL.WEIGHTS on DATASETS.TEST, into a folder of its own under OUTPUT_DIR.

    With `resume` and no MODEL.WEIGHTS, it scores the last checkpoint of OUTPUT_DIR.
    """
    cfg = set_up_process(cfg)
    if resume and not has_trained_weights(cfg):
        cfg.MODEL.WEIGHTS = str(RunFolder(cfg.OUTPUT_DIR).last_checkpoint() or "")
    if not has_trained_weights(cfg):
        raise UserError("there are no weights to evaluate: set MODEL.WEIGHTS")
    if not cfg.DATASETS.TEST:
        raise UserError("there is nothing to evaluate on: set DATASETS.TEST")
    if not kind_of(cfg).is_other_task:
        load_datasets(cfg, "TEST")  # now, so that a missing one leaves no folder
    model = initialize_model(cfg, strict=True)
    if not is_foreign(cfg.MODEL.WEIGHTS):
        trained = read_header(find_weights(cfg.MODEL.WEIGHTS)).cfg().DATASETS
        cfg.DATASETS.CLASS_NAMES, cfg.DATASETS.CLASS_IDS = trained.CLASS_NAMES, trained.CLASS_IDS
    # Every run has a model_final, so the name alone would let one model's scores replace another's.
    settings = hashlib.sha256(cfg.dump().encode()).hexdigest()[:8]
    folder = RunFolder(Path(cfg.OUTPUT_DIR) / f"eval_{Path(cfg.MODEL.WEIGHTS).stem}_{settings}")
    is_main = comm.is_main_process()
    claim = folder.claim(resume=False, overwrite=True) if is_main else nullcontext()
    with claim, logging_to(folder.log, cfg):
        logger.info("Scoring %s, into %s", cfg.MODEL.WEIGHTS, folder.path)
        if is_main:
            folder.start(dump_config(cfg), clear=False)
        cfg.OUTPUT_DIR = str(folder.path)
        return Trainer.test_and_report(cfg, model)
