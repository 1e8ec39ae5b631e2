"""The headline chart, from what `make bench` measured."""

import matplotlib.pyplot as plt
import pandas as pd
from figures import kept

PEERS = {"rejax": ("Rejax", "#0072B2"), "sbx": ("SBX", "#E69F00"), "sb3": ("Stable-Baselines3", "#999999")}
ENVS = {
    "cartpole": "CartPole",
    "acrobot": "Acrobot",
    "mountaincar": "MountainCar",
    "mountaincarcontinuous": "MountainCarContinuous",
    "hopper": "Hopper (Bullet)",
    "halfcheetah": "HalfCheetah (MuJoCo)",
    "images": "images of Atari's shape",
    "small": "Pendulum, 64x64",
    "pendulum": "Pendulum",
}


def title(workload: str) -> str:
    alg, env = workload.split("-")
    size = ", 256x256" if alg in ("sac", "td3") and env == "pendulum" else ""
    return f"{alg.upper()}, {ENVS[env]}{size}"


source, folder = kept(__doc__)
peers = pd.read_csv(source / "speed.csv").dropna(subset="ratio")
fastest = peers.loc[peers.groupby("workload", sort=False).ratio.idxmin()].reset_index()
figure, panel = plt.subplots(figsize=(7.5, 0.3 * len(fastest) + 1), layout="constrained")
for side, (name, color) in PEERS.items():
    rows = fastest[fastest.side == side]
    bars = panel.barh(rows.index, rows.ratio, 0.7, color=color, label=f"over {name}")
    panel.bar_label(bars, fmt="%.1fx", padding=3, fontsize=8)
panel.axvline(1, color="black", linewidth=0.8)
panel.set_yticks(fastest.index, map(title, fastest.workload))
panel.set_xlabel("Training speed on one core with equal work, over the fastest peer")
panel.invert_yaxis()
panel.margins(x=0.08, y=0.02)
panel.spines[["top", "right"]].set_visible(False)
figure.legend(loc="outside upper center", ncols=3, frameon=False)
figure.savefig(folder / "speed.png", dpi=130)
