"""QMIX (https://arxiv.org/abs/1803.11485): DQN on the team's reward, whose value is a mix of the agents' own."""

from torch import Tensor, nn

from benchsuite.algorithms.dqn import DQN
from benchsuite.algorithms.off_policy import Array
from benchsuite.algorithms.team import TeamAlgorithm
from benchsuite.envs.teams.layout import TeamLayout
from benchsuite.envs.vector import Transition
from benchsuite.errors import BadInput
from benchsuite.experiment.team_settings import QMIXSettings
from benchsuite.learning import Batch, Setup, Target
from benchsuite.nn.mixers import MonotonicMixer, SumMixer
from benchsuite.nn.teams import TeamActor


class QMIX(TeamAlgorithm, DQN):
    Settings = QMIXSettings
    settings: QMIXSettings
    actor: TeamActor  # type: ignore[assignment]

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert isinstance(setup.observations, TeamLayout)
        self._flags = setup.observations.flag_columns
        self.mixer = self.make_mixer()
        self.learner.include(self.mixer)
        self.target_mixer = Target(self.mixer)

    def make_mixer(self) -> nn.Module:
        """It turns the agents' values (samples, agents) and the team's observations into (samples, 1)."""
        settings = self.settings
        if settings.mixer == "sum":
            return SumMixer()
        return MonotonicMixer(self.blueprint(settings.critic), settings.mixer_size, settings.hypernetwork_size)

    def next_estimates(self, batch: Batch) -> Tensor:
        """The target networks' value of the next step, at which each agent takes its own best action."""
        observations, best = batch.next_observations, []
        for policy, actor in enumerate(self.actor.actors):
            judged = actor.estimates(self.target.module.outputs(policy, observations))
            picking = actor.estimates(self.actor.outputs(policy, observations)) if self.settings.double else judged
            best.append(actor.of_actions(judged, actor.values(picking).argmax(1, keepdim=True)))
        mixed: Tensor = self.target_mixer(self._of_present(best, observations), observations)
        return mixed

    def errors(self, batch: Batch) -> Tensor:
        observations, taken = batch.observations, []
        for policy, actor in enumerate(self.actor.actors):
            estimates = actor.estimates(self.actor.outputs(policy, observations))
            taken.append(actor.of_actions(estimates, self.actor.by_action.part(policy, batch.actions)))
        mixed: Tensor = self.mixer(self._of_present(taken, observations), observations)
        return mixed.squeeze(1) - batch.targets.reshape(len(batch))

    def _of_present(self, values: list[Tensor], observations: Tensor) -> Tensor:
        """From each policy's values to a column for each agent. An absent one adds nothing."""
        return self.actor.by_agent.joined(values) * observations[:, self._flags]

    def critic_loss(self, batch: Batch) -> Tensor:
        return self.errors(batch).square()

    def observe(self, observations: Array, actions: Array, transition: Transition) -> None:
        if names := [name for info in transition.infos for name in info["agents_without_masks"]]:
            raise BadInput(f"{names[0]!r} was truncated without a legal action in its mask, which qmix's targets need.")
        super().observe(observations, actions, transition)

    def update(self) -> None:
        super().update()
        if self.every(self.settings.target_update_every):
            self.target_mixer.follow(self.settings.tau)
