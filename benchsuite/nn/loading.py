"""From a run's files to a policy."""

import os
from collections.abc import Callable

import torch

from benchsuite.envs.spaces import ActionLayout, ObservationLayout, build_space
from benchsuite.envs.teams.layout import TeamActions, TeamLayout
from benchsuite.envs.wrappers import Env
from benchsuite.errors import BadInput
from benchsuite.nn.layers import Initializer
from benchsuite.nn.modules import passed_back
from benchsuite.nn.networks import Blueprint
from benchsuite.nn.policy import Policy
from benchsuite.nn.team_policy import TeamPolicy
from benchsuite.runs import archive
from benchsuite.runs.directory import check_format, policy_path

Maker = Callable[..., torch.nn.Module]


def load_policy(
    run: str | os.PathLike[str], encoder: Maker | None = None, env: Env | None = None, network: Maker | None = None
) -> Policy:
    """The final policy of a run folder, or the one in a checkpoint.

    It runs no code from the file, so pass your own `encoder` and `network` back. If wrappers normalised its
    observations, pass the `env` that it will act in, whose wrappers then get the statistics from training, frozen.
    """
    policy = read_policy(run, encoder, network)
    if env is not None:
        policy.act_in(env)
    elif policy.wrapper_statistics:
        raise BadInput(
            f"This policy needs the statistics that {', '.join(policy.wrapper_statistics)} gathered in training. "
            "Pass the env that it will act in: load_policy(path, env=env)."
        )
    return policy


def read_policy(run: str | os.PathLike[str], encoder: Maker | None, network: Maker | None = None) -> Policy:
    path = policy_path(run)
    saved = archive.load(path)["policy"]
    check_format(saved, path)
    architecture = passed_back({"module": None, "kwargs": {}} | saved["architecture"], network, "network")
    architecture["encoder"] = passed_back(architecture["encoder"], encoder, "encoder")
    if "team" in saved:
        team = TeamLayout.from_data(saved["team"])
        policy: Policy = TeamPolicy(Blueprint(team, TeamActions(team), architecture, Initializer()))
    else:
        observations = ObservationLayout(build_space(saved["observation_space"]), mask_size=saved.get("mask_size", 0))
        actions = ActionLayout(build_space(saved["action_space"]))
        policy = Policy(Blueprint(observations, actions, architecture, Initializer()))
    policy.load_state_dict(saved["state"])
    return policy
