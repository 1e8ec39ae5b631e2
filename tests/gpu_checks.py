"""What must hold on a GPU. Without one, they run on `mock_gpu`. `test_gpu.py` and the GPU benchmark start them."""

from functools import partial

import mock_gpu
import numpy as np
import pytest
import torch
from support import TINY, fit_here, last_checkpoint, record, status
from test_algorithms import CASES, SMALL, arrays, datasets, fit, one_update  # noqa: F401 (a fixture)
from toys import Crash, Picture

from benchsuite import Model, RunsFailed, load_policy
from benchsuite.algorithms import DQN, OffPolicy
from benchsuite.compile import Compiler, Step, live
from benchsuite.compile.gpu import cuda, launching
from benchsuite.compile.gpu.program import GraphProgram
from benchsuite.envs.vector import Transition
from benchsuite.learning.sources import finals
from benchsuite.learning.sources.resident import ResidentRing
from benchsuite.learning.sources.ring import Ring
from benchsuite.scheduling.turns import take_turns

GPU = "cuda" if torch.cuda.is_available() else mock_gpu.install()
SHORT = {"total_steps": 96, "steps_per_epoch": 32, "eval_episodes": 1, "max_episode_steps": 5}
DROQ = SHORT | {"actor": SMALL, "critic": SMALL, "warmup_steps": 16, "train_every": 16, "gradient_steps": 1}
DROQ |= {"batch_size": 8, "policy_delay": 1}


@pytest.fixture
def no_waiting(monkeypatch):
    """A step may neither run eagerly nor, once it is recorded, wait for the GPU. Gives the names of those that ran."""
    names, ran = {}, set()

    def named(step, *arguments, make=Step._program):
        program = make(step, *arguments)
        names[program] = step._name
        return program

    def strictly(program, times=1, call=GraphProgram.__call__):
        ran.add(names.get(program, ""))
        with cuda._never_waiting():
            return call(program, times)

    monkeypatch.setattr(Step, "_program", named)
    monkeypatch.setattr(GraphProgram, "__call__", strictly)
    monkeypatch.setattr("benchsuite.compile.step.note", pytest.fail)
    return ran


@pytest.fixture
def in_a_run():
    with cuda.using_gpu():
        yield


def assert_alike(one, other):
    expected, found = (arrays(last_checkpoint(run)["ranks"][0]["algorithm"]) for run in (one, other))
    assert expected.keys() == found.keys()
    for name, values in expected.items():
        assert found[name] == pytest.approx(values, abs=2e-4), name
    for expected_row, row in zip(record(one), record(other), strict=True):
        for name in (name for name in expected_row if name.startswith("loss/") and expected_row[name]):
            assert float(row[name]) == pytest.approx(float(expected_row[name]), abs=2e-4, rel=1e-3), name


@pytest.mark.parametrize("case", CASES)
def test_updates_are_those_of_the_cpu_and_never_wait(case, no_waiting):
    options = one_update(case) | {"eval_episodes": 1}
    if case == "droq":  # the two devices' generators differ
        options["critic"] |= {"dropout": 0}
    on_gpu = fit(case, "runs", device=GPU, **options)
    assert "the update" in no_waiting or any(" loss" in name for name in no_waiting)
    assert_alike(fit(case, "runs", **options), on_gpu)


@pytest.mark.parametrize("alg", ["ippo", "mappo", "qmix"])
def test_so_are_those_of_teams(alg, no_waiting):
    pytest.importorskip("pettingzoo")
    import test_teams

    networks = [name for name in ("actor", "critic") if name in test_teams.CASES[alg]]
    options = {"total_steps": 64, "eval_episodes": 1} | {name: {"optimizer": "sgd"} for name in networks}
    on_gpu = test_teams.fit(alg, "runs", device=GPU, **options)
    assert "the update" in no_waiting or any(" loss" in name for name in no_waiting)
    assert_alike(test_teams.fit(alg, "runs", **options), on_gpu)


@pytest.mark.parametrize("buffer_on_host", [False, True])
def test_a_whole_off_policy_update_with_adam_does_not_wait(buffer_on_host, monkeypatch):
    def learn(algorithm, number, plain=OffPolicy._learn):
        assert algorithm.replay.ring.device == ("cpu" if buffer_on_host else GPU)
        with cuda._never_waiting() if number > 1 else torch.enable_grad():
            plain(algorithm, number)

    options = {"total_steps": 64, "eval_episodes": 1, "critic.optimizer": "adamw", "critic.max_grad_norm": 0.1}
    on_cpu = fit("sac", "runs", **options)
    monkeypatch.setattr(OffPolicy, "_learn", learn)
    assert_alike(on_cpu, fit("sac", "runs", device=GPU, buffer_on_host=buffer_on_host, **options))


def test_a_buffer_that_does_not_fit_stays_on_the_host_with_its_priorities(monkeypatch, capsys):
    monkeypatch.setattr("benchsuite.learning.sources.resident.total_memory", lambda: 100)
    assert_alike(*(fit("rainbow", "runs", device=device, **one_update("rainbow")) for device in ("cpu", GPU)))
    assert capsys.readouterr().err == "The update runs eagerly, because it reads numbers back from the GPU.\n"


def test_a_resident_buffer_gives_what_the_hosts_gives(monkeypatch):
    monkeypatch.setattr(finals, "FIRST_BYTES", 1)  # so that they grow
    shape = 5, 2, np.array([True, False] * 2), 1, 2, 2
    rings, generator = (Ring(*shape), ResidentRing(GPU, *shape)), np.random.default_rng(0)
    for step in range(30):
        observations, reached = generator.integers(9, size=(2, 2, 4)).astype(np.float32)
        rewards, ended = generator.random(2), generator.random(2) < 0.4
        transition = Transition(rewards, ended & (step % 2 == 0), ended, reached, reached)
        for ring in rings:
            ring.add(observations, rewards[:, None], rewards, transition)
            ring.cut([0]) if step == 18 else None
        if step in (3, 4, 9, 18, 19, 29):  # a gap may be longer than the ring
            found = []
            for ring in rings:
                steps = torch.tensor(list(ring.sampleable()) * 2).sort().values
                steps, envs = steps.to(ring.device), (torch.arange(len(steps)) % 2).to(ring.device)
                found.append([ring.observations(steps, envs), *vars(ring.outcomes(steps, envs, 0.5, 2)).values()])
            torch.testing.assert_close(*found, check_device=False)


def test_a_cnn_resumes_exactly_and_its_policy_loads_on_the_cpu():
    options = SHORT | {"device": GPU, "warmup_steps": 16, "batch_size": 4, "train_every": 16, "buffer_size": 40}
    with pytest.raises(RunsFailed, match="power cut"):
        fit_here("dqn", Picture, "broken", callbacks=Crash(3), **options)
    whole, resumed = (fit_here("dqn", Picture, folder, **options).runs.path[0] for folder in ("whole", "broken"))
    assert record(whole) == record(resumed) and status(resumed).get("exact_resume", True)
    policy = load_policy(whole)
    assert all(parameter.is_cpu for parameter in policy.actor.parameters())
    assert Picture().action_space.contains(policy.act(Picture().reset(seed=0)[0]))


def test_packed_runs_with_dropout_have_the_bits_of_lone_ones():
    options = TINY | DROQ | {"device": GPU, "in_process": True}
    lone, packed = (Model("droq", "Pendulum-v1", folder).compile(2, **options) for folder in ("lone", "packed"))
    lone.fit(quiet=True)
    take_turns([partial(task.target_function, **task.kwargs) for task in packed.tasks])
    assert [record(task.run.path) for task in packed.tasks] == [record(task.run.path) for task in lone.tasks]


def test_a_run_has_its_own_precision_and_gives_the_users_back():
    def modes():
        return (
            torch.get_float32_matmul_precision(),
            torch.backends.cudnn.allow_tf32,
            torch.get_deterministic_debug_mode(),
        )

    torch.set_float32_matmul_precision("high")
    torch.set_deterministic_debug_mode(0)
    torch.backends.cudnn.allow_tf32 = True
    with cuda.using_gpu():
        assert modes() == ("highest", False, 1)
    assert modes() == ("high", True, 0)
    torch.set_float32_matmul_precision("highest")


class Diverging(DQN):
    def critic_loss(self, batch):
        return super().critic_loss(batch) * self.schedule(1, -2).sqrt()


def test_a_users_loss_is_a_graph_and_its_divergence_is_found_within_the_epoch(no_waiting):
    with pytest.raises(RunsFailed, match=r"critic loss is not finite \(nan\) by step 64"):
        fit_here(Diverging, "CartPole-v1", "runs", device=GPU, critic=SMALL, warmup_steps=8, train_every=8, **SHORT)
    assert "the update" in no_waiting


def test_too_little_memory_gives_a_clear_error_and_loses_nothing(monkeypatch):
    def fail(algorithm, number, plain=OffPolicy._learn):
        if algorithm.steps > 64:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        plain(algorithm, number)

    monkeypatch.setattr(OffPolicy, "_learn", fail)
    with pytest.raises(RunsFailed, match="GPU's memory is too small for this run") as failure:
        fit("dqn", "runs", device=GPU, **SHORT)
    assert last_checkpoint(failure.value.results.runs.path[0])["epoch"] == 1  # the next has to prove the resume


@pytest.mark.usefixtures("in_a_run")
class TestAStep:
    def step(self, function):
        return Step("a step", function, Compiler(checked=False, device=GPU))

    def test_reads_the_hosts_values_as_they_are_at_that_point_of_each_call(self, no_waiting):
        counter, total = np.zeros(()), torch.zeros(2, device=GPU)

        def function():
            first = total.new_tensor([1, 2]).mul_(live(counter).float())
            live(counter).add_(1)
            return total.add_(first + live(counter))[1:]

        assert self.step(function)(times=3).tolist() == [2 * (0 + 1 + 2) + (1 + 2 + 3)]
        assert (total.tolist(), counter) == ([9, 12], 3)

    def test_draws_what_eager_torch_draws(self, no_waiting):
        def function():
            return torch.rand(5, device=GPU) + torch.rand(5).to(GPU)

        found = []
        for call in (function, self.step(function)):
            torch.default_generator.manual_seed(0)
            torch.cuda.manual_seed_all(0)
            found.append([call().tolist() for _ in range(3)])
        assert found[0] == found[1]

    @pytest.mark.parametrize(
        ("read", "reason"),
        [(torch.Tensor.cpu, "reads numbers back"), (torch.Tensor.item, "Python value"), (torch.nonzero, "shape of")],
    )
    def test_that_reads_back_runs_eagerly(self, read, reason, capsys):
        total = torch.zeros((), device=GPU)
        self.step(lambda: read(total.add_(1)))(times=2)
        assert total.item() == 2 and reason in capsys.readouterr().err

    @pytest.mark.parametrize(
        ("damage", "reason"),
        [
            (lambda launch, launcher: None, "did not give what an eager step gave"),
            (lambda launch, launcher: [launch(launcher), launch(launcher)], "did not give what an eager step gave"),
            (lambda launch, launcher: [launch(launcher), launcher.result.tolist()], "can't capture it"),
        ],
    )
    def test_whose_graph_is_wrong_runs_eagerly_from_the_same_state(self, damage, reason, monkeypatch, capsys):
        launch = launching.Launcher.launch
        monkeypatch.setattr(launching.Launcher, "launch", lambda launcher: damage(launch, launcher))
        weights = torch.ones(3, device=GPU)
        self.step(lambda: weights.sub_(1e-4) * 0)(times=2)
        assert weights.tolist() == pytest.approx([0.9998] * 3) and reason in capsys.readouterr().err
