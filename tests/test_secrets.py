"""Secrets are hidden where they are shown, and still tell runs apart."""

import os
import re
import sys
from functools import partial
from pathlib import Path

import gymnasium
import pytest
import torch
from support import fit_here
from toys import Crash

from benchsuite import BadInput, Callback, Model, RunsFailed, load_policy, load_results
from benchsuite.engines.slurm import payload
from benchsuite.runs.secrets import redacted, scrub, secrets_in

KEY = "sk-Zx81hQ"


def on_disk(folder="runs"):
    """Where the key is, in a name or in a file."""
    paths = Path(folder).rglob("*")
    return [path for path in paths if KEY in str(path) or (path.is_file() and KEY.encode() in path.read_bytes())]


def make(api_key=None, **options):
    return gymnasium.make("CartPole-v1")


@pytest.mark.parametrize(
    "value",
    [
        {"apiKey": KEY},
        {"pwd": KEY},
        {"WANDB_KEY": f"{KEY}0a1b2c3d4e5f6a7b8c9d"},
        {"body": f'{{"api_key": "{KEY}"}}'},
        {"credentials": {"user": [KEY]}},
        {"headers": {"X-Api-Key": KEY}},
        {"headers": [("Authorization", f"Basic {KEY}")]},
        {"header": f"Bearer {KEY}"},
        {"command": ["sim", "--token", KEY]},
        {"command": f"sim --token={KEY} --fast"},
        {"url": f"db://me:{KEY}@host/a"},
        {"url": f"https://host/a?x=1&key={KEY}"},
        {"options": f"url=https://host?access_token={KEY}"},
    ],
)
def test_a_secret_is_found_by_its_name_or_its_place(value):
    shown = repr(redacted(value))
    assert KEY not in shown and re.search(r"\(hidden[^)]*\)", shown)
    assert shown != repr(redacted(eval(repr(value).replace(KEY, "another"))))
    assert KEY not in scrub(f"Refused: {value}", secrets_in(value))


def test_other_settings_and_words_stay():
    values = {"max_tokens": 5, "secret_door": True, "key": "left", "obs": ["token", "x", "y"], "url": "http://a/b?c=d"}
    values |= {"obs_key": "robot0_eye_in_hand_image", "PWD": "/home/me"}
    assert redacted(values) == values
    assert scrub("a leftover", {"a", "left"}) == "a leftover"


@pytest.mark.parametrize("env", [partial(make, KEY), partial(make, api_key=KEY), partial(make, url=f"a://b:{KEY}@c")])
def test_a_partials_secret_is_in_no_name_or_file(env, capsys):
    model = Model(lambda run: 1, env).compile(in_process=True)
    model.summary()
    assert KEY not in repr(model.fit()) + capsys.readouterr().out and not on_disk()


def test_hidden_values_stay_different_envs():
    grid = {"env_kwargs.goal_token": ["a", "b"]}
    fitted = Model(lambda run: run.seed, make).compile(2, in_process=True, param_grid=grid).fit()
    Model(lambda run: 1, [partial(make, "a"), partial(make, "b")], "others").compile(in_process=True).fit()
    for results in (fitted, load_results("runs"), load_results("others")):
        assert results.summary().env.nunique() == 2


def test_errors_and_output_show_no_secret(capsys, monkeypatch):
    def train(run):
        (run.directory / "output.log").write_text(f"Connecting with {run.settings.env_kwargs}")
        raise ValueError(f"Refused: {run.settings.env_kwargs.api_key}")

    with pytest.raises(RunsFailed, match=r"ValueError: Refused: \(hidden") as failed:
        fit_here(train, make, "runs", env_kwargs={"api_key": KEY})
    with pytest.raises(BadInput, match="api_key") as unmade:
        fit_here("ppo", "CartPole-v1", "runs", env_kwargs={"api_key": KEY})
    with pytest.raises(BadInput, match="env_kwargs") as invalid:
        fit_here("ppo", make, "runs", env_kwargs=[{"api_key": KEY}])
    assert KEY not in f"{failed.value} {unmade.value} {invalid.value} {capsys.readouterr()}" and not on_disk()


def test_errors_show_no_secret_of_a_default_argument_or_of_a_variable_that_the_run_sets(monkeypatch):
    def with_default(run, token=KEY):
        raise ValueError(token)

    def with_variable(run):
        os.environ["LATE_TOKEN"] = KEY
        raise ValueError(os.environ["LATE_TOKEN"])

    monkeypatch.setenv("LATE_TOKEN", "")
    for train in (with_default, with_variable):
        with pytest.raises(RunsFailed, match=r"ValueError: \(hidden"):
            fit_here(train, "CartPole-v1", "runs")
    assert not on_disk()


class Reporter(Callback):
    def __init__(self):
        self.client = {"headers": {"Authorization": KEY}, "sent": 0}

    def on_epoch_end(self, run, row):
        self.client["sent"] += self.client["headers"]["Authorization"] == KEY
        run.log("sent", self.client["sent"])


class Fetched(torch.nn.Linear):
    def __init__(self, space, hub_token):
        super().__init__(space.shape[0], 4)
        self.login = hub_token

    def forward(self, observations):
        assert self.login == KEY
        return super().forward(observations)


def test_checkpoints_and_policies_hold_no_secret_and_still_work():
    options = {"encoder": {"module": Fetched, "kwargs": {"hub_token": KEY}}, "checkpoint_every": 0}
    with pytest.raises(RunsFailed, match="power cut"):
        fit_here("ppo", make, "runs", callbacks=[Reporter(), Crash(4)], **options)
    results = fit_here("ppo", make, "runs", callbacks=[Reporter()], **options)
    (run,) = results.records
    assert list(results.curves.sent) == [1, 2, 3, 4] and run.details["attempts"] == 2 and not on_disk()
    assert load_policy(run.path, partial(Fetched, hub_token=KEY)).act([0, 0, 0, 0]) in (0, 1)
    with pytest.raises(BadInput, match=r"partial\(Fetched, hub_token="):
        load_policy(run.path, Fetched)


def test_jobs_get_secrets_only_from_their_environment(tmp_path):
    tasks = Model(lambda run: 1, partial(make, KEY)).compile(in_process=True, env_kwargs={"auth": {"a": "1234"}}).tasks
    secrets = payload.write_tasks(tmp_path / "tasks", tasks)
    assert not on_disk(tmp_path)
    with payload.inherited(secrets):
        (task,) = payload.load_tasks(tmp_path / "tasks", list(sys.path))
    assert (task.variant.code.env.maker.args, task.variant.values["env_kwargs"]) == ((KEY,), {"auth": {"a": "1234"}})
    with pytest.raises(BadInput, match="did not inherit BENCHSUITE_SECRETS"):
        payload.load_tasks(tmp_path / "tasks", list(sys.path))
    assert payload.export_option(secrets, {"export": "NONE"}) == {"export": "BENCHSUITE_SECRETS"}
