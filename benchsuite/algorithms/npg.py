"""Natural policy gradient, with steps of a given KL divergence (https://arxiv.org/abs/1703.02660)."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd import grad

from benchsuite.algorithms.base import Setup
from benchsuite.algorithms.iwpg import IWPG
from benchsuite.experiment.settings import NPGSettings
from benchsuite.learning.batches import Batch, RowMean

Vector = NDArray[np.float64]


def conjugate_gradient(product: Callable[[Vector], Vector], target: Vector, iterations: int) -> tuple[Vector, float]:
    """An x with A x near `target`, and x A x. It stops at a direction whose curvature is not positive."""
    solution, residual, direction = np.zeros_like(target), target, target
    for _ in range(iterations):
        if (error := residual @ residual) <= 1e-12 * (target @ target):
            break
        bent = product(direction)
        if not (curvature := direction @ bent) > 0:
            break
        solution, residual = solution + error / curvature * direction, residual - error / curvature * bent
        direction = residual + (residual @ residual) / error * direction
    return solution, float(solution @ (target - residual))


class NPG(IWPG):
    Settings = NPGSettings
    settings: NPGSettings

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._direction = torch.zeros_like(self.actor_learner.weights.vector)
        self._fisher = RowMean(self._kl_hessian_product, self.table, self._divergences)
        by_step = self._all_rows.reshape(-1, self.ranks.num_envs)
        self._fisher_rows = by_step[:: self.settings.fisher_stride].ravel()

    def _kl_hessian_product(self, batch: Batch, row_weights: Tensor) -> Tensor:
        """At the old policy the KL divergence has no slope, so the network counts only by its Jacobian J.

        That leaves J' H J v, where H is the Hessian in the network's outputs: half the work of two backward passes.
        """
        weights, outputs = self.actor_learner.weights, self._actor.network.on(batch)

        def along_direction(scalar: Tensor) -> Tensor:
            return torch.cat(weights.gradient(scalar, create_graph=True)).dot(self._direction)

        free = outputs.detach().requires_grad_()
        (change,) = grad(along_direction((outputs * free).sum()), free, retain_graph=True)  # J v, whatever `free` holds
        kl = self.old_policy(batch).kl(self._actor.distribution(free)).dot(row_weights)
        slope = (grad(kl, free, create_graph=True)[0] * change).sum() + along_direction(kl)  # the latter for log_std
        (bent,) = grad(slope, free, retain_graph=True)
        return torch.cat(weights.gradient((outputs * bent).sum() + slope))

    def fisher_product(self, direction: Vector) -> Vector:
        self._direction.copy_(torch.from_numpy(direction))
        product = self._fisher(self._fisher_rows)
        return product + self.settings.cg_damping * direction

    def update_actor(self) -> None:
        settings = self.settings
        gradient, loss = self.actor_learner.evaluate(self._all_rows)
        direction, curvature = conjugate_gradient(
            self.fisher_product, -gradient.astype(np.float64), settings.cg_iterations
        )
        usable = 0 < curvature < math.inf
        taken = usable and self.take_step(
            torch.from_numpy(math.sqrt(2 * settings.target_kl / curvature) * direction), loss
        )
        self.log("loss/skipped_steps", float(not taken))

    def take_step(self, step: Tensor, loss: float) -> bool:
        """Move the actor by `step`, from where its loss is `loss`. Returns whether it moved."""
        vector = self.actor_learner.weights.vector
        vector.add_(step.to(vector))
        return True
