"""Score a run's policy over all ranks, on new envs that get what the training envs' wrappers have learned."""

from contextlib import closing
from typing import Any

from benchsuite.envs.making import make_evaluation_simulator
from benchsuite.envs.statistics import install
from benchsuite.experiment.settings import AlgorithmSettings
from benchsuite.experiment.variant import Variant
from benchsuite.nn.policy import Policy
from benchsuite.ranks import Ranks
from benchsuite.training.evaluation import evaluate, mean_return, players_of
from benchsuite.training.infos import episode_means

Episodes = list[dict[str, Any]]


class Scorer:
    def __init__(self, variant: Variant, seed: int, ranks: Ranks) -> None:
        assert isinstance(variant.settings, AlgorithmSettings)
        self.variant, self.settings, self.ranks = variant, variant.settings, ranks
        self.seed = variant.evaluation_seed(seed)

    def play(self, policy: Policy) -> Episodes:
        settings, ranks = self.settings, self.ranks
        own: Episodes = []
        numbers = range(ranks.rank, settings.eval_episodes, ranks.size)
        if numbers:
            count = min(len(numbers), ranks.local_envs)
            simulator = make_evaluation_simulator(self.variant.env, count, self.variant.eval_env_kwargs, settings)
            with closing(simulator):
                for env in simulator.envs:
                    install(policy.wrapper_statistics, env)
                players = players_of(policy, self.seed, settings.eval_sample)
                own = evaluate(simulator, players, self.seed, numbers, settings.eval_step_limit)
                own = [episode | policy.returns_of(episode, "info/") for episode in own]
        return sorted((episode for part in ranks.all(own) for episode in part), key=lambda episode: episode["episode"])

    def columns(self, episodes: Episodes) -> dict[str, float]:
        of_policies = dict.fromkeys(name for episode in episodes for name in episode if name.startswith("return/"))
        logged = [*of_policies, *(f"info/{name}" for name in self.settings.log_info)]
        return {"eval/return": mean_return(episodes), **episode_means(episodes, logged, "eval/")}

    def doubts(self, episodes: Episodes) -> list[str]:
        limit = None if self.settings.wrappers else self.settings.max_episode_steps  # they may skip frames
        if limit and any(episode["ending"] == "truncated" and episode["length"] < limit for episode in episodes):
            return [f"The env itself truncated episodes before max_episode_steps={limit}, which replaces a TimeLimit."]
        return []
