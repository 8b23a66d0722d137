"""A multi-class kernel SVM as plain arrays, with calibrated posteriors."""

from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct

from lipbus.models.base.arrays import Floats, Ints, Stored, product
from lipbus.models.stages.classifier.calibration import (
    couple,
    log_sigmoid,
    log_softmax,
    temperature_scaled,
)

Kernel = Literal["rbf", "polynomial", "linear"]


class KernelMap(Struct, dict=True):
    """Compares vectors with a fixed set, so its cost does not grow with the training data."""

    kernel: Kernel
    gamma: float
    degree: int
    vectors: Stored

    @cached_property
    def _scaled(self) -> Floats:
        factor = self.gamma * (2 if self.kernel == "rbf" else 1)
        return np.ascontiguousarray(self.vectors.T * np.float32(factor))

    @cached_property
    def _squares(self) -> Floats:
        return np.asarray(self.gamma * np.square(self.vectors).sum(axis=1), np.float32)

    def __call__(self, rows: Floats) -> Floats:
        products = product(rows, self._scaled)
        if self.kernel == "linear":
            return products
        if self.kernel == "polynomial":
            return (products + 1) ** self.degree
        products -= self._squares
        products -= self.gamma * np.einsum("ij,ij->i", rows, rows)[:, None]
        # Denormal numbers would make the next product a hundred times slower.
        np.maximum(products, -40, out=products)
        return np.exp(products, out=products)


class Machine(Struct, dict=True):
    kernel_map: KernelMap | None
    """None for a linear SVM, which weighs the features themselves."""
    weights: Stored
    """Vectors by units. For one-against-one, libsvm's dual coefficients, transposed."""
    bias: Stored
    link: Literal["softmax", "platt", "pairs"]
    """How decision values become posteriors."""
    calibration: Stored
    """The arguments of `temperature_scaled`, or each sigmoid's slope and offset."""
    vector_counts: Stored | None = None
    """For one-against-one: how many of the vectors, in order, belong to each unit."""

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints]:
        first, second = np.triu_indices(self.weights.shape[1] + 1, 1)
        return first, second

    def decisions(self, similarities: Floats) -> Floats:
        """A column for each unit, or for each pair of units with positive meaning the first."""
        if self.vector_counts is None:
            return product(similarities, self.weights) + self.bias
        ends = self.vector_counts.astype(int).cumsum().tolist()
        parts = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        by_unit = np.stack(
            [product(similarities[:, part], self.weights[part]) for part in parts], axis=1
        )
        first, second = self._pairs
        return by_unit[:, first, second - 1] + by_unit[:, second, first] + self.bias

    def log_posteriors(self, decisions: Floats) -> Floats:
        if self.link == "softmax":
            return temperature_scaled(decisions, *self.calibration.tolist())
        log_odds = decisions * self.calibration[0] + self.calibration[1]
        if self.link == "platt":
            return log_softmax(log_sigmoid(log_odds))
        return np.log(couple(np.exp(log_sigmoid(log_odds)), *self._pairs))

    def decide(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each row's decision values, and its familiarity: how near the nearest vector is."""
        if self.kernel_map is None:
            return self.decisions(rows), np.ones(len(rows), np.float32)
        similarities = self.kernel_map(rows)
        nearest = similarities.max(axis=1)
        if self.kernel_map.kernel != "rbf":
            nearest = np.exp(-np.einsum("ij,ij->i", rows, rows) / rows.shape[1])
        return self.decisions(similarities), nearest
