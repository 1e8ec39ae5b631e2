"""What the scripts of the ingredient study share. Its settings are stated here, and `defaults/` is never read.

Gronauer, Gottwald and Diepold, "The Successful Ingredients of Policy Gradient Algorithms", IJCAI 2021.
"""

from benchsuite import BadInput, Model, Task

LOCOMOTION = [f"{robot}BulletEnv-v0" for robot in ("HalfCheetah", "Ant", "Hopper", "Walker2D", "Humanoid")]
MANIPULATION = [f"{robot}BulletEnv-v0" for robot in ("Reacher", "Pusher", "Kuka")]
ACTION_DIMENSIONS = dict(zip(LOCOMOTION + MANIPULATION, [6, 8, 3, 6, 17, 2, 7, 3]))

STEPS_PER_EPOCH = 32_000
TOTAL_STEPS = 312 * STEPS_PER_EPOCH
RATES, PASSES = [1e-4, 2.5e-4, 5e-4, 1e-3], [10, 20, 40, 80]
GRID = {"actor.lr": RATES, "actor.passes": PASSES}
KL_GRID = {"target_kl": [0.001, 0.0025, 0.005, 0.0075, 0.01, 0.025, 0.05, 0.075, 0.1]}
ONE_STEP = {"advantage": ["one_step"], "critic_targets": ["rewards_to_go"]}

NETWORK = {"hidden_sizes": [64, 64], "activation": "tanh", "optimizer": "adam", "epsilon": 1e-8}
SETTINGS = {
    "actor": {**NETWORK, "mini_batches": 1, "anneal_lr": True},
    "critic": {**NETWORK, "lr": 1e-3, "passes": 5, "mini_batches": 16},
    "initialization": "kaiming",
    "noise": "fixed",
    "initial_std": 0.5,
    "final_std": 0.2,
    "gamma": 0.99,
    "advantage": "gae",
    "gae_lambda": 0.95,
    "normalize_observations": True,
    "eval_episodes": 32,
}


def envs(env_id: str) -> list[str]:
    return LOCOMOTION + MANIPULATION if env_id == "all" else env_id.split(",")


def in_our_units(grid: dict, env: str) -> dict:
    """The study's KL divergence is a mean over action dimensions, and ours a sum. So is the Fisher matrix."""
    if env not in ACTION_DIMENSIONS:
        raise BadInput(f"The study's envs are {', '.join(ACTION_DIMENSIONS)}, not {env}.")
    scaled = {
        key: [value and round(value * ACTION_DIMENSIONS[env], 10) for value in grid[key]]
        for key in ("target_kl", "cg_damping")
        if key in grid
    }
    return grid | scaled


def epoch_steps(total_steps: int) -> int:
    """A scaled-down pass shortens epochs, so that it still has at least ten updates."""
    return min(STEPS_PER_EPOCH, max(64, int(total_steps) // 10))


def tasks(
    grids: list[dict], runs: int, log_dir: str, env_id: str, total_steps: int, name: str | None = None
) -> list[Task]:
    """The study's settings under each of `grids`, on each env. A grid's own keys win."""
    points = []
    for env in envs(env_id):
        points += [{"env": [env], "scale_rewards": [env not in MANIPULATION], **grid} for grid in grids]
    model = Model("iwpg", envs(env_id), log_dir, name=name)
    return model.compile(
        runs,
        param_grid=points,
        defaults=False,
        total_steps=total_steps,
        steps_per_epoch=epoch_steps(total_steps),
        **SETTINGS,
    ).tasks
