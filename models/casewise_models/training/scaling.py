"""The network's first, fixed layers: they put every kind of feature on one scale."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from casewise_index.arrays import Array, sample_rows
from casewise_index.errors import DataError
from casewise_models.inputs.base import Block
from casewise_models.lesson import Lesson
from casewise_models.training.forest import grown_trees

SAMPLE = 10_000
CLIP = 4.0  # standard deviations
MOST_INPUTS = 256  # wider inputs are reduced to their principal components
PLAIN_WIDTH = 96
SPARE_DIRECTIONS = 8
MOST_BINS, BINS_IN_ALL = 32, 1024
NOVELTY = 4.0  # lying where no training case varies is stranger than lying far out where they do
GAIN = 5.0  # suits the size of Adam's steps


class Scaler(nn.Module):
    """Gives the trained layers their input, and keeps a `plain` copy of the input that no label has shaped."""

    logged: Tensor
    unit: Tensor
    centre: Tensor
    scale: Tensor
    limit: Tensor
    basis: Tensor
    blank: Tensor
    blank_projected: Tensor
    varying: Tensor
    chosen: Tensor
    chosen_centre: Tensor
    chosen_scale: Tensor
    bin_columns: Tensor
    bin_starts: Tensor
    bin_widths: Tensor
    bin_centres: Tensor

    def __init__(self, features: Array, blocks: list[Block], lesson: Lesson) -> None:
        super().__init__()
        rows = sample_rows(len(features), SAMPLE, lesson.settings.seed)
        sample = features[rows].astype(np.float64)
        kinds = np.repeat([block.scaling for block in blocks], [block.width for block in blocks])
        varying = np.ptp(sample, axis=0) > 0
        if not varying.any():
            raise DataError("Every training row has the same input, so there is nothing to learn from.")
        self._keep(varying=np.flatnonzero(varying))
        self._fit_scales(sample, kinds, varying)
        self._fit_basis(self.scaled(torch.from_numpy(features[rows]))[1], lesson.settings.seed)
        self._sparse = "counts" in kinds
        blank = self.scaled(torch.zeros(1, len(kinds)))[1] * torch.from_numpy(kinds == "counts")
        self._keep(blank=blank.numpy(), blank_projected=(blank @ self.basis).numpy())
        self._fit_bins(sample, np.flatnonzero(varying & (kinds == "measures")))
        self._log100 = lesson.settings.transform == "log100"
        self._selects = self._log100 or bool(lesson.settings.select_features)
        if self._selects:
            self._fit_selection(features, rows, lesson)

    def _keep(self, **arrays: Array) -> None:
        for name, values in arrays.items():
            self.register_buffer(
                name, torch.as_tensor(values.astype(np.float32) if values.dtype.kind == "f" else values)
            )

    def _fit_scales(self, sample: Array, kinds: Array, varying: Array) -> None:
        spread = np.where(varying, sample.std(0), 1)
        skewed = (kinds == "measures") & (np.abs((((sample - sample.mean(0)) / spread) ** 3).mean(0)) > 3)
        unit = np.ones(sample.shape[1])
        for column in np.flatnonzero(skewed):
            unit[column] = np.median(np.abs(sample[sample[:, column] != 0, column]))
        logged = skewed | np.isin(kinds, ["descriptors", "counts"])
        sample = np.where(logged, np.sign(sample) * np.log1p(np.abs(sample) / unit), sample)

        standardised = np.isin(kinds, ["measures", "descriptors", "activations"])
        scale = 1 / np.where(standardised & varying, sample.std(0) + 1e-6 * np.abs(sample).mean(0), 1)
        variance = (sample * scale).var(0)
        # Descriptors and substructure counts are two views of a molecule, and count equally.
        share = np.ones(len(scale))
        for view in ("descriptors", "counts"):
            share[kinds == view] = (variance[kinds == view].sum() or 1) ** -0.5
        share /= np.sqrt((variance * share**2).sum())
        limit = np.where(standardised, CLIP, 1e3) * share
        self._any_logged = bool(logged.any())
        self._keep(logged=logged, unit=unit, centre=sample.mean(0), scale=scale * share, limit=limit)

    def _fit_basis(self, scaled: Tensor, seed: int) -> None:
        """Principal components, after a few random directions that notice what training never varied."""
        generator = torch.Generator().manual_seed(seed)
        data = scaled.double()
        width = data.shape[1]
        if len(data) < width:
            _, singular, directions = torch.linalg.svd(data, full_matrices=False)
            strengths, directions = singular**2, directions.T
        else:
            strengths, directions = (part.flip(-1) for part in torch.linalg.eigh(data.T @ data))
        components = directions[:, : min(MOST_INPUTS, int((strengths > 1e-9 * strengths[0]).sum()))]
        self._spare = min(SPARE_DIRECTIONS, width - components.shape[1])
        spare = torch.randn(width, self._spare, dtype=torch.float64, generator=generator)
        spare = torch.linalg.qr(spare - components @ (components.T @ spare))[0]
        self.register_buffer("basis", torch.cat([spare, components], 1).float().contiguous())

    def _fit_bins(self, sample: Array, columns: Array) -> None:
        """Ramps between a measure's quantiles let a small network learn a sharp threshold."""
        count = min(MOST_BINS, BINS_IN_ALL // max(1, len(columns)), len(sample) // 100)
        edges = [
            np.unique(np.quantile(sample[:, column], np.linspace(0, 1, count + 1)).astype(np.float32))
            for column in columns
        ]
        binned = [
            (column, *ends)
            for column, cuts in zip(columns, edges, strict=True)
            if len(cuts) > 2
            for ends in pairwise(cuts)
        ]
        self._binned = bool(binned)
        if binned:
            index, starts, ends = (np.array(part) for part in zip(*binned, strict=True))
            ramps = ((sample[:, index] - starts) / (ends - starts)).clip(0, 1)
            self._ramp_scale = float(ramps.var(0).sum() ** -0.5)
            self._keep(bin_columns=index, bin_starts=starts, bin_widths=ends - starts, bin_centres=ramps.mean(0))

    def _fit_selection(self, features: Array, rows: Array, lesson: Lesson) -> None:
        """The paper's preparation: a forest picks features for the label, and they are standardised."""
        chosen = self.varying.numpy()
        if count := lesson.settings.select_features:
            truth = lesson.label.dense(lesson.labels[rows])
            importance = grown_trees(features[rows][:, chosen], truth, 200, lesson.settings.seed).feature_importances_
            chosen = np.sort(chosen[np.argsort(-importance, kind="stable")[:count]])
        self._keep(chosen=chosen)
        raw = torch.from_numpy(features[rows])
        values = self._selected(raw, self.scaled(raw)[1]).double().numpy()
        self._keep(chosen_centre=values.mean(0), chosen_scale=1 / (values.std(0) + 1e-9))

    def _selected(self, features: Tensor, scaled: Tensor) -> Tensor:
        if self._log100:
            return (100 + features.index_select(1, self.chosen)).clamp(min=1).log10()
        return scaled.index_select(1, self.chosen)

    def scaled(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Centred and scaled to a typical length of 1: as it is, and with outliers clipped."""
        if self._any_logged:
            features = torch.where(self.logged, features.sign() * (1 + features.abs() / self.unit).log(), features)
        wide = ((features - self.centre) * self.scale).clamp(-1e6, 1e6)
        return wide, wide.clamp(-self.limit, self.limit)

    def _sparse_product(self, scaled: Tensor) -> Tensor:
        """`scaled @ basis`, reading only the rows of the substructures that are there: a few dozen of thousands."""
        change = scaled - self.blank
        present = (change.abs().sum(0) > 0).nonzero()[:, 0]
        return change.index_select(1, present) @ self.basis.index_select(0, present) + self.blank_projected

    def for_baselines(self, features: Tensor) -> Tensor:
        return self(features)[0] if self._selects else self.scaled(features)[1][:, self.varying]

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The trained layers' input; and the plain input, whose last column measures all that it leaves out."""
        wide, scaled = self.scaled(features)
        projected = (
            self._sparse_product(scaled) if self._sparse and torch.onnx.is_in_onnx_export() else scaled @ self.basis
        )
        kept = projected[:, : self._spare + PLAIN_WIDTH]
        left_out = wide.square().sum(1, keepdim=True) - kept.square().sum(1, keepdim=True)
        rest = (left_out.clamp(min=0) + 1e-3).sqrt()  # near zero, the root would magnify rounding
        plain = torch.cat([kept, NOVELTY * rest], 1)
        if self._selects:
            return (self._selected(features, scaled) - self.chosen_centre) * self.chosen_scale, plain
        inputs = projected[:, self._spare :]
        if self._binned:
            ramps = ((features.index_select(1, self.bin_columns) - self.bin_starts) / self.bin_widths).clamp(0, 1)
            inputs = torch.cat([inputs, (ramps - self.bin_centres) * self._ramp_scale], 1)
        return GAIN * inputs, plain
