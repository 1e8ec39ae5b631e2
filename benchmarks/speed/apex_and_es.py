"""ES beside sb3-contrib's ARS, Ape-X beside Stable-Baselines3's DQN, and both on two ranks against one.

No maintained library has Ape-X. The peer's DQN takes as many steps on batches and networks of the same size, but
without priorities, a double network's pick or dueling streams. It exits with 1 if a target is missed.
"""

import sys
from functools import partial

from sides import command_line, medians, time_benchsuite
from training import compare
from workloads import HOPPER, Workload, dqn


def es(env: str, epoch: int, epochs: int) -> Workload:
    """ARS plays one member at a time, so one env is its fastest."""
    ours = {"num_envs": 32, "population": 64, "actor": {"hidden_sizes": [32]}}
    return Workload("es", env, epoch, epochs, ours, {"n_delta": 32}, "ARS", {"sb3": 2}, num_envs=1).network([32])


def apex(epochs: int) -> Workload:
    sizes = {"batch_size": 64}
    ours = {"train_every": 1600, "gradient_steps": 100, "n_step": 3, **sizes}
    theirs = {"train_freq": 100, "gradient_steps": 100, "n_steps": 3, **sizes}
    return dqn(epoch=3200, epochs=epochs, num_envs=16, targets={"sb3": 2}).but(ours, theirs, alg="apex")


BESIDE_PEERS = {"es-cartpole": es("CartPole-v1", 8000, 2), "es-hopper": es(HOPPER, 2400, 2), "apex-cartpole": apex(4)}
ON_RANKS = {  # with the gain that a second rank must give
    "es-hopper": (es(HOPPER, 8000, 4).but({"exchange_every": 125}), 1.8),
    "apex-cartpole": (apex(12), 0),
    "apex-cartpole-wide": (apex(2).network([256, 256]).but({"batch_size": 512}), 0),
}


def main() -> None:
    parser = command_line(__doc__)
    parser.set_defaults(repeats=1)
    arguments = parser.parse_args()
    beside_peers, on_ranks = BESIDE_PEERS, ON_RANKS
    if arguments.smoke:
        tiny = es("CartPole-v1", 800, 1)
        beside_peers, on_ranks = {"es-cartpole": tiny}, {"es-cartpole": (tiny, 0)}
    table = compare(beside_peers, arguments.repeats)
    print(f"\n{table[['workload', 'side', 'speed', 'ratio', 'target']].round(2).to_string(index=False, na_rep='')}\n")
    missed = (table.ratio < table.target).any()
    for name, (work, target) in on_ranks.items():
        sides = {str(ranks): partial(time_benchsuite, work, ranks) for ranks in (1, 2)}
        one, two = (side["speed"] for side in medians(sides, arguments.repeats).values())
        missed |= two / one < target
        wanted = f" (target {target}x)" if target else ""
        print(f"{name}: {one:,.0f} steps/s on one rank, {two:,.0f} on two, {two / one:.2f}x{wanted}", flush=True)
    sys.exit(bool(missed) and not arguments.smoke)


if __name__ == "__main__":
    main()
