"""A picture of a log folder's report. If there is no such folder, it trains a small grid there first.

It needs Debian's chromium and chromium-driver.
"""

import sys
import tempfile
from pathlib import Path

from figures import command_line

from benchsuite import Model, load_results

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from browsers import launch

arguments = command_line(__doc__, "log_dir", "runs/ppo-grid").parse_args()
if not arguments.log_dir.exists():
    model = Model("ppo", ["CartPole-v1", "Acrobot-v1"], arguments.log_dir)
    grid = {"actor.lr": [1e-4, 5e-4, 3e-3], "gamma": [0.9, 0.99]}
    model.compile(4, param_grid=grid, total_steps=40_000, steps_per_epoch=1024).fit()

with tempfile.TemporaryDirectory() as folder, launch("chromium") as browser:
    browser.open(load_results(arguments.log_dir).report(Path(folder, "report.html")), "smooth=1", height=1240)
    browser.run("byId('origin').remove(); await frame(); await frame()")  # that path means nothing on another machine
    (arguments.output / "report.png").write_bytes(browser.screenshot())
