"""The picture of the report, from a small grid that it trains first. It needs Debian's chromium and chromium-driver."""

import sys
import tempfile
from pathlib import Path

from figures import command_line

from benchsuite import Model

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from browsers import launch

arguments = command_line(__doc__, "log_dir", "runs/ppo-grid").parse_args()
model = Model("ppo", ["CartPole-v1", "Acrobot-v1"], arguments.log_dir)
grid = {"actor.lr": [1e-4, 5e-4, 3e-3], "gamma": [0.9, 0.99]}
results = model.compile(4, param_grid=grid, total_steps=40_000, steps_per_epoch=1024).fit()

with tempfile.TemporaryDirectory() as folder, launch("chromium") as browser:
    browser.open(results.report(Path(folder, "report.html")), "smooth=1", height=1230)
    browser.run("byId('origin').remove()")  # the folder's path means nothing on another machine
    browser.run("await frame(); await frame()")
    (arguments.output / "report.png").write_bytes(browser.screenshot())
