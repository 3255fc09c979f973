"""The trainer: Detectron2's loop and extension points, with a faster step and an exact resume."""

import logging
import secrets
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog, build_detection_test_loader
from detectron2.engine import DefaultTrainer, HookBase, TrainerBase
from detectron2.engine.hooks import PreciseBN
from detectron2.evaluation import COCOEvaluator, DatasetEvaluator, verify_results
from detectron2.utils import comm
from detectron2.utils.env import seed_all_rng
from detectron2.utils.events import EventWriter, JSONWriter, TensorboardXWriter
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from conn_mask_rcnn.checkpoints.header import Header, read_header
from conn_mask_rcnn.checkpoints.run_folder import EVENTS_SUFFIX, RunFolder
from conn_mask_rcnn.checkpoints.weights import (
    encoder_fingerprint,
    read_optimizer_state,
    stored_state,
    write_weights,
)
from conn_mask_rcnn.checkpoints.zoo import strip_url
from conn_mask_rcnn.config import config_to_values, kind_of
from conn_mask_rcnn.config.dumps import dump_config
from conn_mask_rcnn.datasets.classes import merge_classes
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.plugin.catalog import check_registered, pooled_name
from conn_mask_rcnn.plugin.initialization import (
    Loaded,
    build_checked_model,
    check_weights,
    load_weights,
)
from conn_mask_rcnn.plugin.paths import scratch_folder
from conn_mask_rcnn.plugin.unused_keys import LOADER_RULES, TEST_RULES, refuse_unused_keys
from conn_mask_rcnn.registries import HOOK_REGISTRY
from conn_mask_rcnn.training import evaluation, hooks, solver, state
from conn_mask_rcnn.training.loader import (
    CanvasLoader,
    load_datasets,
    stock_loader,
    trains_on_our_records,
)
from conn_mask_rcnn.training.logs import logging_to
from conn_mask_rcnn.training.processes import set_up_process
from conn_mask_rcnn.training.step import TrainingStep, prepare_model, uses_bfloat16

logger = logging.getLogger(__name__)


class Trainer(TrainerBase):
    """Use it, and override its class methods, as you would Detectron2's DefaultTrainer.

    With the default loader, the data order and the augmentation follow from the seed and the step.
    So a checkpoint needs only the weights, the optimizer's moments and the best scores so far.
    """

    auto_scale_workers = staticmethod(DefaultTrainer.auto_scale_workers)

    def __init__(self, cfg: CfgNode, *, overwrite: bool = False) -> None:
        """`overwrite` lets it replace a run that OUTPUT_DIR holds."""
        super().__init__()
        self.cfg = cfg = _settled_for_training(cfg)
        self.folder = RunFolder(cfg.OUTPUT_DIR)
        if overwrite and self.folder.holds(Path(strip_url(cfg.MODEL.WEIGHTS))):
            raise UserError(f"--overwrite would remove {cfg.MODEL.WEIGHTS}: set another OUTPUT_DIR")
        self._overwrite, self._resume = overwrite, False
        self._has_own_seed = cfg.SEED >= 0
        if not self._has_own_seed:
            cfg.SEED = comm.all_gather(secrets.randbelow(2**31))[0]
        seed_all_rng((cfg.SEED + comm.get_rank()) % 2**31)  # for a loader that draws from NumPy
        self.data_loader = self.build_train_loader(cfg)
        self._check_test_data()
        torch.manual_seed(cfg.SEED)
        self.model = self.build_model(cfg).train()
        prepare_model(cfg, self.model)
        self.optimizer = self.build_optimizer(cfg, self.model)
        self.scheduler = self.build_lr_scheduler(cfg, self.optimizer)
        self.step = TrainingStep(cfg, self.model, self.optimizer)
        self.checkpointer = _SideCheckpointer(self.model, cfg.OUTPUT_DIR)
        self.max_iter = solver.last_iteration(cfg)
        self.best_scores: dict[str, float] = {}
        self.results: evaluation.Results = {}
        self.losses: dict[str, Tensor] = {}
        self.data: Any = None  # the latest step's
        self._loaded: Loaded | None = None
        self.register_hooks(self.build_hooks())

    @classmethod
    def build_model(cls, cfg: CfgNode) -> nn.Module:
        return build_checked_model(cfg)

    @classmethod
    def build_optimizer(cls, cfg: CfgNode, model: nn.Module) -> Optimizer:
        return solver.build_optimizer(cfg, model)

    @classmethod
    def build_lr_scheduler(cls, cfg: CfgNode, optimizer: Optimizer) -> LRScheduler:
        return solver.build_lr_scheduler(cfg, optimizer)

    @classmethod
    def build_train_loader(cls, cfg: CfgNode) -> Iterable[Any]:
        """Any loader of Detectron2's lists of dicts will do in its place."""
        refuse_unused_keys(cfg, LOADER_RULES)
        return CanvasLoader(cfg) if cfg.DATALOADER.BATCHED else stock_loader(cfg)

    @classmethod
    def build_test_loader(cls, cfg: CfgNode, dataset_name: str) -> Iterable[Any]:
        refuse_unused_keys(cfg, TEST_RULES)
        if kind_of(cfg).is_other_task:
            check_registered(dataset_name)
            return build_detection_test_loader(cfg, dataset_name)
        return evaluation.TestLoader(cfg, dataset_name)

    @classmethod
    def build_evaluator(cls, cfg: CfgNode, dataset_name: str) -> DatasetEvaluator:
        if kind_of(cfg).is_semantic:
            raise UserError(
                f"this trainer has no evaluator for {cfg.MODEL.META_ARCHITECTURE} on "
                f'{dataset_name}. Set DATASETS.TEST "()", or override Trainer.build_evaluator'
            )
        if kind_of(cfg).is_other_task:
            return COCOEvaluator(
                dataset_name,
                output_dir=str(scratch_folder()),  # elsewhere it would reuse stale labels
                kpt_oks_sigmas=cfg.TEST.KEYPOINT_OKS_SIGMAS,
                use_fast_impl=False,
            )
        folder = RunFolder(cfg.OUTPUT_DIR)
        saved = folder.predictions(dataset_name) if cfg.TEST.SAVE_PREDICTIONS else None
        if saved and comm.is_main_process():
            folder.start_predictions(dataset_name)
        comm.synchronize()
        return evaluation.SalientEvaluators(cfg, dataset_name, saved)

    def build_hooks(self) -> list[HookBase]:
        cfg = self.cfg
        built: list[HookBase] = [hooks.ReportLosses(), hooks.StepScheduler()]
        if cfg.TEST.PRECISE_BN.ENABLED:
            loader, steps = self.build_train_loader(cfg), cfg.TEST.PRECISE_BN.NUM_ITER
            built.append(PreciseBN(cfg.TEST.EVAL_PERIOD, self.model, loader, steps))
        built += [HOOK_REGISTRY.get(name)(cfg) for name in cfg.SOLVER.HOOKS]
        return [
            *built,
            hooks.Validate(),
            hooks.ShowPredictions(),
            hooks.WriteEvents(),
            hooks.SaveCheckpoints(),
        ]

    def build_writers(self) -> list[EventWriter]:
        board = {"purge_step": self.start_iter, "filename_suffix": EVENTS_SUFFIX}
        return [
            JSONWriter(str(self.folder.metrics)),
            TensorboardXWriter(self.cfg.OUTPUT_DIR, **board),
        ]

    @classmethod
    def test(
        cls,
        cfg: CfgNode,
        model: nn.Module,
        evaluators: DatasetEvaluator | Sequence[DatasetEvaluator] | None = None,
    ) -> dict[str, Any]:
        """The scores of DATASETS.TEST, by dataset unless there is just one, as in Detectron2."""
        names, results = cfg.DATASETS.TEST, {}
        given = [evaluators] if isinstance(evaluators, DatasetEvaluator) else evaluators
        for name, evaluator in zip(names, given or [None] * len(names), strict=True):
            loader = cls.build_test_loader(cfg, name)
            evaluator = evaluator or cls.build_evaluator(cfg, name)
            results[name] = evaluation.run_evaluator(cfg, model, loader, evaluator)
        return results[names[0]] if len(names) == 1 else results

    @classmethod
    def test_and_report(cls, cfg: CfgNode, model: nn.Module) -> evaluation.Results:
        """`test`, always by dataset, with the scores logged and written to OUTPUT_DIR."""
        names, scores = cfg.DATASETS.TEST, cls.test(cfg, model)
        results = {names[0]: scores} if len(names) == 1 else scores
        evaluation.report_results(results, RunFolder(cfg.OUTPUT_DIR))
        is_checked = cfg.TEST.EXPECTED_RESULTS and comm.is_main_process()
        if is_checked and len(names) != 1:
            raise UserError("TEST.EXPECTED_RESULTS needs exactly one set in DATASETS.TEST")
        if is_checked:
            verify_results(cfg, scores)
        return results

    def score(self, dataset_names: Sequence[str]) -> dict[str, float]:
        """The scores of the datasets taken as one, by key. Only the main process gets them."""
        return evaluation.by_key(self.test(self._config_to_score(dataset_names), self.model))

    def resume_or_load(self, resume: bool = True) -> None:
        """Continue from the last checkpoint, if asked and there is one, or load MODEL.WEIGHTS."""
        self._resume = resume
        checkpoint = self.folder.last_checkpoint() if resume else None
        cfg = self.cfg.clone()
        if checkpoint:
            header = read_header(checkpoint)
            self.cfg.SEED = self.cfg.SEED if self._has_own_seed else header.config["SEED"]
            state.check_same_run(checkpoint, header, self.cfg)
            cfg.MODEL.WEIGHTS = str(checkpoint)
        check_weights(cfg, strict=False)
        self._loaded = load_weights(cfg, self.model, strict=bool(checkpoint))
        if checkpoint:
            self._take_up_progress(checkpoint, header)

    def train(self) -> dict[str, Any]:
        """Train, and score DATASETS.TEST. Returns what `test` does."""
        if self._loaded is None:
            self.resume_or_load(resume=False)
        cfg, folder, is_main = self.cfg, self.folder, comm.is_main_process()
        tests = cfg.DATASETS.TEST if cfg.TEST.SAVE_PREDICTIONS else ()
        claim = folder.claim(resume=self._resume, overwrite=self._overwrite, tests=tests)
        with claim if is_main else nullcontext(), logging_to(folder.log, cfg):
            if is_main:
                folder.start(dump_config(cfg), clear=self._overwrite)
            comm.synchronize()
            self._log_start()
            super().train(self.start_iter, self.max_iter)
            self.save(folder.final_weights)
            logger.info("Wrote %s", folder.final_weights)
            self.results = self.test_and_report(cfg, self.model)
        return next(iter(self.results.values())) if len(self.results) == 1 else self.results

    def before_train(self) -> None:
        # Last, so that they hold what the hooks that were registered later do in the same step.
        self._hooks.sort(
            key=lambda hook: isinstance(hook, hooks.WriteEvents | hooks.SaveCheckpoints)
        )
        self._batches: Iterator[Any] = iter(self.data_loader)
        # Reading the losses makes the host wait for a GPU, which only others' hooks have a use for.
        has_other_hooks = not all(isinstance(hook, hooks.TrainerHook) for hook in self._hooks)
        self._stores_losses = has_other_hooks or self.cfg.MODEL.DEVICE == "cpu"
        super().before_train()

    def run_step(self) -> None:
        self.data = next(self._batches)
        try:
            self.losses = self.step(self.iter, self.data)
        except FloatingPointError as error:  # Detectron2's proposals notice it first
            raise hooks.divergence_error(self.cfg, self.iter) from error
        if self._stores_losses:
            losses = {name: float(loss) for name, loss in self.losses.items()}
            self.storage.put_scalars(
                total_loss=sum(losses.values()), **losses, smoothing_hint=False
            )

    def save(self, path: Path, *, resumable: bool = False) -> None:
        """Write the weights with their config, and if `resumable` the rest of the run's state."""
        if not comm.is_main_process():
            return
        cfg, loaded = self.cfg, self._loaded or Loaded()
        training_sets = list(dict.fromkeys([*loaded.training_sets, *cfg.DATASETS.TRAIN]))
        header = Header(config_to_values(cfg), training_sets, encoder_fingerprint(cfg))
        weights = stored_state(self.model, whole=not header.encoder_fingerprint)
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise hooks.divergence_error(cfg, self.iter)
        rest = None
        if resumable:
            progress = {
                "steps": self.iter + 1,
                "best_scores": self.best_scores,
                "data": self._digest,
            }
            header = replace(header, progress=progress)
            rest = state.pack_state(self.model, self.optimizer, self.state_dict().get("hooks", {}))
        self.folder.reserve(path)
        write_weights(path, weights, header, rest)

    @property
    def _digest(self) -> str:
        return getattr(self.data_loader, "digest", "")

    def _take_up_progress(self, checkpoint: Path, header: Header) -> None:
        progress, cfg = header.progress, self.cfg
        self.start_iter, self.best_scores = progress["steps"], progress.get("best_scores", {})
        if progress["data"] != self._digest:
            raise UserError(
                f"{checkpoint} was trained on other images or labels than "
                f"{' and '.join(cfg.DATASETS.TRAIN)} now has: it has been converted anew"
            )
        if self.start_iter > self.max_iter:
            raise UserError(
                f"{checkpoint} is past the {self.max_iter} iterations that are asked for"
            )
        saved = state.unpack_state(read_optimizer_state(checkpoint), self.model, self.optimizer)
        self.load_state_dict({"iteration": self.start_iter - 1, "hooks": saved})
        if isinstance(self.data_loader, CanvasLoader):
            self.data_loader.start = self.start_iter
        with warnings.catch_warnings(action="ignore"):  # that no optimizer step comes in between
            for _ in range(min(self.start_iter, self.max_iter - 1)):
                self.scheduler.step()

    def _check_test_data(self) -> None:
        """Now, so that a missing dataset or a wrong key does not fail the run hours later."""
        cfg = self.cfg
        if not cfg.DATASETS.TEST:  # else its loader does this
            refuse_unused_keys(cfg, TEST_RULES)
        for name in cfg.DATASETS.TEST:
            self.build_test_loader(cfg, name)
            self.build_evaluator(self._config_to_score([name]), name)
        if cfg.DATASETS.VAL:
            pooled = self._config_to_score(cfg.DATASETS.VAL)
            evaluator = self.build_evaluator(pooled, pooled.DATASETS.TEST[0])
            if keys := getattr(evaluator, "score_keys", []):  # others do not tell them in advance
                evaluation.choose_selection_key(cfg, keys)

    def _config_to_score(self, dataset_names: Sequence[str]) -> CfgNode:
        cfg = self.cfg.clone()
        cfg.DATASETS.TEST, cfg.TEST.SAVE_PREDICTIONS = (pooled_name(dataset_names),), False
        return cfg

    def _log_start(self) -> None:
        if self._loaded and self._loaded.fresh_layers:
            layers = ", ".join(self._loaded.fresh_layers)
            logger.info("%s has no fitting weights for: %s", self.cfg.MODEL.WEIGHTS, layers)
        self._log_dropped_classes()
        if self.start_iter:
            logger.info("Resuming after iteration %d", self.start_iter)
        elif self._resume:
            logger.info("%s has no checkpoint to resume, so this starts afresh", self.folder.path)
        precision = "bfloat16 mixed precision" if uses_bfloat16(self.cfg) else "float32"
        logger.info("Training for %d iterations in %s", self.max_iter - self.start_iter, precision)

    def _log_dropped_classes(self) -> None:
        kind = kind_of(self.cfg)
        for dataset in self.cfg.DATASETS.TRAIN:
            names = MetadataCatalog.get(dataset).get("thing_classes", [])
            if kind.finds_instances and not kind.has_classes and len(names) > 1:
                logger.warning(
                    "%s has %d classes (%.100s), which this model does not tell apart: it learns "
                    "them all as one. To keep them, fine-tune conn-mask-rcnn with "
                    "MODEL.ROI_HEADS.NUM_CLASSES %d",
                    dataset,
                    len(names),
                    ", ".join(names),
                    len(names),
                )


class _SideCheckpointer(DetectionCheckpointer):
    """For hooks that save a .pth file of their own. The run never resumes from one."""

    def tag_last_checkpoint(self, last_filename_basename: str) -> None:
        pass


def _settled_for_training(cfg: CfgNode) -> CfgNode:
    cfg, steps = set_up_process(cfg), cfg.SOLVER.STEPS
    cfg = DefaultTrainer.auto_scale_workers(cfg, comm.get_world_size())
    if cfg.SOLVER.LR_SCHEDULER_NAME == "WarmupCosineLR":
        cfg.SOLVER.STEPS = steps  # scaled, they would look set
    if not cfg.DATASETS.TRAIN or cfg.SOLVER.MAX_ITER < 1:
        raise UserError("there is nothing to train: set DATASETS.TRAIN and SOLVER.MAX_ITER")
    if kind_of(cfg).has_classes and trains_on_our_records(cfg) and not cfg.DATASETS.CLASS_NAMES:
        classes = merge_classes(load_datasets(cfg, "TRAIN"))
        cfg.DATASETS.CLASS_NAMES, cfg.DATASETS.CLASS_IDS = tuple(classes), tuple(classes.values())
    return cfg
