"""The headline chart, from what `make bench` measured."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from figures import kept

SIDES = {"benchsuite": ("benchsuite", "#0072B2"), "sbx": ("SBX", "#E69F00"), "sb3": ("Stable-Baselines3", "#999999")}
ENVS = {
    "cartpole": "CartPole",
    "hopper": "Hopper (Bullet)",
    "halfcheetah": "HalfCheetah (MuJoCo)",
    "pendulum": "Pendulum, 256x256",
}

source, folder = kept(__doc__)
rows = pd.read_csv(source / "speed.csv")
speeds = rows.pivot(index="workload", columns="side", values="speed").loc[rows.workload.unique()]
ratios, places = speeds.div(speeds.sb3, axis=0).reindex(columns=list(SIDES)), np.arange(len(speeds))
figure, panel = plt.subplots(figsize=(7.5, 0.55 * len(speeds) + 0.9), layout="constrained")
for offset, (side, (name, color)) in zip((-0.27, 0, 0.27), SIDES.items()):
    timed = ratios[side].notna()
    bars = panel.barh(places[timed] + offset, ratios[side][timed], 0.25, color=color, label=name)
    panel.bar_label(bars, fmt="%.1fx", padding=3, fontsize=8)
names = (workload.split("-") for workload in speeds.index)
panel.set_yticks(places, [f"{alg.upper()}, {ENVS[env]}" for alg, env in names])
panel.set_xlabel("Training speed on one core with equal work, relative to Stable-Baselines3")
panel.invert_yaxis()
panel.margins(x=0.08, y=0.02)
panel.spines[["top", "right"]].set_visible(False)
figure.legend(loc="outside upper center", ncols=3, frameon=False)
figure.savefig(folder / "speed.png", dpi=130)
