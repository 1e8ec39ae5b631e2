"""Natural policy gradient, with steps of a given KL divergence (https://arxiv.org/abs/1703.02660)."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd import grad

from benchsuite.algorithms.iwpg import IWPG
from benchsuite.errors import BadInput
from benchsuite.experiment.settings import NPGSettings
from benchsuite.learning import Batch, Setup
from benchsuite.learning.computing import Average
from benchsuite.nn.modes import depends_on_mode

Vector = NDArray[np.float64]


def conjugate_gradient(product: Callable[[Vector], Vector], target: Vector, iterations: int) -> tuple[Vector, float]:
    """An x with A x near `target`, and x A x. It stops at a direction whose curvature is not positive."""
    solution = np.zeros_like(target)
    residual = direction = target
    for _ in range(iterations):
        error = residual @ residual
        if error <= 1e-12 * (target @ target):
            break
        bent = product(direction)
        curvature = direction @ bent
        if not curvature > 0:
            break
        solution = solution + error / curvature * direction
        residual = residual - error / curvature * bent
        direction = residual + (residual @ residual) / error * direction
    return solution, float(solution @ (target - residual))


class NPG(IWPG):
    Settings = NPGSettings
    settings: NPGSettings

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if depends_on_mode(self.actor):
            raise BadInput("A trust region needs an actor without dropout, batch statistics or spectral normalisation.")
        self._direction = torch.zeros_like(self.actor_learner.weights())
        by_step = torch.arange(self.batch.rows).view(-1, self.settings.num_envs)
        rows = by_step[:: self.settings.fisher_stride].flatten()
        self._fisher = Average(self._kl_hessian_product, self.divergences, self.batch, rows, self._context)

    def _kl_hessian_product(self, batch: Batch) -> Tensor:
        """At the old policy the KL divergence has no slope, so the network counts only by its Jacobian J.

        That leaves J' H J v, where H is the Hessian in the network's outputs: half the work of two backward passes.
        """
        outputs = self.actor.network.on(batch)

        def along_direction(scalar: Tensor) -> Tensor:
            return self.actor_learner.slope(scalar, create_graph=True).dot(self._direction)

        free = outputs.detach().requires_grad_()
        (change,) = grad(along_direction((outputs * free).sum()), free, retain_graph=True)  # J v, whatever `free` holds
        kl = self.old_policy(batch).kl(self.actor.distribution(free)).mean()
        slope = (grad(kl, free, create_graph=True)[0] * change).sum() + along_direction(kl)  # the latter for log_std
        (bent,) = grad(slope, free, retain_graph=True)
        return self.actor_learner.slope((outputs * bent).sum() + slope)

    def fisher_product(self, direction: Vector) -> Vector:
        self._direction.copy_(torch.from_numpy(direction))
        product: Vector = self._fisher() + self.settings.cg_damping * direction
        return product

    def update_actor(self) -> None:
        settings = self.settings
        gradient, loss = self.actor_learner.gradient(self.batch)
        downhill = -gradient.double().numpy(force=True)
        direction, curvature = conjugate_gradient(self.fisher_product, downhill, settings.cg_iterations)
        taken = False
        if 0 < curvature < math.inf:
            step = math.sqrt(2 * settings.target_kl / curvature) * direction
            taken = self.take_step(torch.from_numpy(step).to(gradient), loss.item())
        self.log("loss/skipped_steps", float(not taken))

    def take_step(self, step: Tensor, loss: float) -> bool:
        """Move the actor by `step`, from where its loss is `loss`. Returns whether it moved."""
        self.actor_learner.set_weights(self.actor_learner.weights() + step)
        return True
