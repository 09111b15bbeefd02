"""Fine-tunes a backbone on the training pictures, with a checkpoint after every epoch."""

import copy
import io
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from casewise_models.files import fingerprint, write_whole
from casewise_models.inputs.base import InputSpec, Limits
from casewise_models.inputs.image import SCRATCH, ImageInput
from casewise_models.lesson import Lesson
from casewise_models.progress import progress, say
from casewise_models.settings import METHODS, Term
from casewise_models.training.backbones import Backbone, export_backbone, feature_count, load_backbone, weights_identity
from casewise_models.training.objective import Objective
from casewise_models.training.pixels import PixelFile, augmented

BATCH = 32
WIDTH = 64
HEAD_RATE = 1e-3
PAIR_WEIGHT = 0.3
PATIENCE = 4
STORED_SCALE = 1.25  # room to zoom in without blurring


def fine_tuned(
    spec: InputSpec, values: Sequence[Any], keys: Sequence[str], lesson: Lesson, cache: Path
) -> tuple[Path, int]:
    """The tuned backbone as an ONNX file in the cache, and the number of its features."""
    options = spec.state
    run = fingerprint(
        weights_identity(options["backbone"]),
        [options[key] for key in ("size", "upright", "epochs", "learning_rate", "frozen_share")],
        lesson.settings.model_dump(
            include={"method", "seed", "label_margin", "explanation_margin", "explanation_weight"}
        ),
        [target and (target.near, target.far) for target in (lesson.label, lesson.explanation)],
        [list(keys), lesson.labels, lesson.explanations, lesson.pairs, lesson.folds],
    )
    graph = cache / f"backbone-{run}-{options['views']}.onnx"
    if not graph.exists():
        cache.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(lesson.settings.seed)
        tuner = _Tuner(load_backbone(options), options, lesson, cache / f"checkpoint-{run}.pt")
        export_backbone(tuner.train(spec, values), options, graph)
    return graph, feature_count(graph, options)


class _Tuner:
    def __init__(self, backbone: Backbone, options: dict[str, Any], lesson: Lesson, checkpoint: Path) -> None:
        self.options, self.lesson, self.checkpoint = options, lesson, checkpoint
        self.device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        self.taught, self.held = np.flatnonzero(lesson.folds != 0), np.flatnonzero(lesson.folds == 0)
        self.terms = _terms(lesson.settings.method)

        with torch.no_grad():
            features = backbone.eval()(torch.zeros(1, options["size"], options["size"], 3)).shape[1]
        neck = nn.Sequential(nn.LayerNorm(features), nn.Dropout(0.2), nn.Linear(features, WIDTH))
        self.network = nn.ModuleList([backbone, neck, Objective(lesson, WIDTH)]).to(self.device)
        self.optimiser = torch.optim.AdamW(self._groups(backbone), HEAD_RATE, weight_decay=0.05)
        self.steps_per_epoch = math.ceil(len(self.taught) / BATCH)
        steps = self.steps_per_epoch * options["epochs"]
        self.schedule = torch.optim.lr_scheduler.LambdaLR(
            self.optimiser,
            lambda step: min(1, (step + 1) / (0.07 * steps)) * (1 + math.cos(math.pi * step / steps)) / 2,
        )
        # A running mean of the weights over about an epoch is steadier than any one step's.
        self.average = copy.deepcopy(self.network).eval()
        self.best: dict[str, Any] = {"epoch": 0, "error": math.inf, "weights": {}}

    def _groups(self, backbone: Backbone) -> list[dict[str, Any]]:
        """The backbone learns more slowly than the head, and its first layers not at all."""
        parameters = list(backbone.parameters())
        scratch = self.options["backbone"] == SCRATCH
        frozen = 0 if scratch else int(self.options["frozen_share"] * len(parameters))
        for parameter in parameters[:frozen]:
            parameter.requires_grad_(False)
        convolutional = any(isinstance(module, nn.BatchNorm2d) for module in backbone.modules())
        rate = self.options["learning_rate"] or (5e-3 if scratch else 4e-4 if convolutional else 4e-5)
        head = [parameter for part in self.network[1:] for parameter in part.parameters()]
        return [{"params": parameters[frozen:], "lr": rate}, {"params": head}]

    def train(self, spec: InputSpec, values: Sequence[Any]) -> Backbone:
        done = self._resume()
        if not self._finished(done):
            size, folder = self.options["size"], self.checkpoint.parent
            with tempfile.TemporaryFile(dir=folder) as first, tempfile.TemporaryFile(dir=folder) as second:
                pictures = _decoded(first, spec, round(size * STORED_SCALE), values, "training pictures")
                held = _decoded(second, spec, size, [values[row] for row in self.held.tolist()], "held-out pictures")
                while not self._finished(done):
                    done += 1
                    self._epoch(done, pictures)
                    self._judge(done, held)
                    self._save(done)
        say(f"Keeping the backbone of epoch {self.best['epoch']}")
        backbone = self.average[0]
        assert isinstance(backbone, Backbone)
        backbone.load_state_dict(self.best["weights"])
        return backbone

    def _finished(self, done: int) -> bool:
        return done >= self.options["epochs"] or done - self.best["epoch"] >= max(PATIENCE, self.options["epochs"] // 3)

    def _epoch(self, epoch: int, pictures: PixelFile) -> None:
        # Seeded by the epoch, so that a resumed run ends where an unbroken one would.
        generator = np.random.default_rng([self.lesson.settings.seed, epoch])
        torch.manual_seed(int(generator.integers(2**31)))
        backbone, neck, objective = self.network.train()
        assert isinstance(objective, Objective)
        pairs = self.lesson.pairs[np.isin(self.lesson.pairs[:, :2], self.taught).all(1)]
        with progress(
            f"Fine-tuning on {self.device}, epoch {epoch} of {self.options['epochs']}", len(self.taught)
        ) as advance:
            for rows in np.array_split(generator.permutation(self.taught), self.steps_per_epoch):
                judged = pairs[generator.integers(len(pairs), size=BATCH // 4)] if len(pairs) else pairs
                batch = pictures[np.concatenate([rows, judged[:, 0], judged[:, 1]])].to(self.device)
                batch = augmented(batch, self.options["size"], self.options["upright"], self._may_mirror)
                hidden, left, right = neck(backbone(batch))[None].split([len(rows), len(judged), len(judged)], 1)
                loss = objective(hidden, rows, hidden.new_ones(1, len(rows)), self.terms)
                relations = torch.as_tensor(judged[:, 2], device=self.device)
                loss = loss + PAIR_WEIGHT * objective.judged(left, right, relations, hidden.new_ones(1, len(judged)))
                self._step(loss)
                advance(len(rows))

    @property
    def _may_mirror(self) -> bool:
        """Text and hands change meaning in a mirror, so only a recipe that averages mirrored views allows it."""
        return not self.options["upright"] or self.options["views"] > 1

    def _step(self, loss: Tensor) -> None:
        self.optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 2.0)
        self.optimiser.step()
        self.schedule.step()
        share = 1 / min(self.steps_per_epoch, 1 + self.schedule.last_epoch / 8)
        for mean, latest in zip(self.average.state_dict().values(), self.network.state_dict().values(), strict=True):
            mean.copy_(mean.lerp(latest, share) if mean.is_floating_point() else latest)

    @torch.no_grad()
    def _judge(self, epoch: int, held: PixelFile) -> None:
        backbone, neck, objective = self.average
        assert isinstance(objective, Objective)
        error = 0.0
        if len(self.held):
            batches = np.array_split(np.arange(len(self.held)), math.ceil(len(self.held) / BATCH))
            hidden = torch.cat([neck(backbone(held[rows].to(self.device))) for rows in batches])
            error = float(self.lesson.errors(self.held, *objective.answers(hidden[None], set(self.terms))).mean())
            say(f"Error on {len(self.held)} held-out training pictures: {error:.3f}")
        if error <= self.best["error"] or not self.best["weights"]:
            self.best = {"epoch": epoch, "error": error, "weights": copy.deepcopy(backbone.state_dict())}

    def _parts(self) -> dict[str, Any]:
        return {
            "network": self.network,
            "average": self.average,
            "optimiser": self.optimiser,
            "schedule": self.schedule,
        }

    def _save(self, done: int) -> None:
        parts = {} if self._finished(done) else {name: part.state_dict() for name, part in self._parts().items()}
        content = io.BytesIO()
        torch.save({"done": done, "best": self.best, "parts": parts}, content)
        write_whole(self.checkpoint, content.getvalue())

    def _resume(self) -> int:
        if not self.checkpoint.exists():
            return 0
        saved = torch.load(self.checkpoint, map_location=self.device, weights_only=True)
        for name, state in saved["parts"].items():
            self._parts()[name].load_state_dict(state)
        self.best = saved["best"]
        say(f"Resuming after epoch {saved['done']}")
        return saved["done"]


def _terms(method: str) -> dict[Term, float]:
    """A batch of pictures is too small for the vote's loss, so output layers stand in for it."""
    terms = METHODS[method].terms
    if "vote" in terms:
        terms = terms - {"vote"} | {"head_y", "head_e"}
    return {term: PAIR_WEIGHT if term.startswith("pair") else 1.0 for term in terms}


def _decoded(file: Any, spec: InputSpec, side: int, values: Sequence[Any], what: str) -> PixelFile:
    reader = ImageInput(spec.updated(size=side), Limits(), 1)

    def pictures() -> Any:
        with progress(f"Decoding {what}", len(values)) as advance:
            for value in values:
                yield reader.pixels(reader.read(value))
                advance(1)

    return PixelFile(file, side, pictures())
