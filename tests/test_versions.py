"""What differs between the Pythons and torches that we support. `make test-versions` runs it on each."""

import json
import random
import sys
from types import SimpleNamespace

import gymnasium
import pytest
from support import TINY, fit_here, python, script
from test_identity import digest_of
from test_purity import X, make_program

from benchsuite import BadInput, Model, get_defaults
from benchsuite.algorithms import PPO
from benchsuite.compile.facts import Facts
from benchsuite.envs import source
from benchsuite.experiment import bytecode, reliance
from benchsuite.experiment.instructions import own_instructions

ANNOTATED = """
    import dataclasses, enum, typing
    import gymnasium, pydantic
    from benchsuite import Model
    from benchsuite.algorithms import PPO

    if typing.TYPE_CHECKING:
        from torch import Tensor

    def make(size: UNKNOWN = None) -> UNKNOWN:
        return gymnasium.make("CartPole-v1")

    class Mode(enum.Enum):
        EASY: int = 1

    class Pair(typing.NamedTuple):
        first: float = 1.0

    class Table(typing.TypedDict):
        size: int

    @dataclasses.dataclass(frozen=True)
    class Options:
        scale: float = 2.0
        weights: UNKNOWN = None

    class Shaping(pydantic.BaseModel):
        bonus: LATER = None

    class Typed(gymnasium.Wrapper):
        options: Options = Options()
        count: int

        def step(self, action: UNKNOWN) -> tuple:
            observation, reward, *rest = self.env.step(action)
            scale = self.options.scale * Pair().first * Mode.EASY.value * Table(size=1)["size"]
            return observation, reward * scale, *rest

    class Mine(PPO):
        shaping: typing.ClassVar = Shaping

        class Settings(PPO.Settings):
            normalize_advantages: bool = False
            weight: LATER = 0.5

    Later = float | None
    Shaping.model_rebuild()
    Mine.Settings.model_rebuild()
    model = Model(Mine, make).compile(1, 1, wrappers=[Typed], total_steps=64, steps_per_epoch=64, num_envs=2)
    print(model.fit(quiet=True).runs.path[0])
"""


def test_annotated_classes_reach_a_worker_as_they_were_compiled(tmp_path):
    quoted = str if sys.version_info >= (3, 14) else repr
    text = ANNOTATED.replace("LATER", quoted("Later")).replace("UNKNOWN", quoted("Tensor"))
    run = python(script(tmp_path, text)).stdout.strip()
    settings = json.loads((tmp_path / run / "config.json").read_text())["settings"]
    assert (settings["normalize_advantages"], settings["weight"]) == (False, 0.5)


TRAVELLERS = """
    import abc, dataclasses, functools, multiprocessing, sys, typing
    from benchsuite import Scheduler, Task
    from benchsuite.experiment.fingerprint import Fingerprint

    Rate = float
    if sys.version_info >= (3, 12):
        exec("type Rate = float")

    class Plain(abc.ABC):
        scale: float = 1.0
        def act(self, queue: UNEVALUATED, rate: Rate): pass

    class Repeating(Plain):
        scale, act = Plain.scale, Plain.act

    class Table(typing.TypedDict):
        size: int

    class Pair(typing.NamedTuple):
        first: Rate = 1.0

    @dataclasses.dataclass(slots=True)
    class Base:
        gravity: float = 9.8

    @dataclasses.dataclass(slots=True, kw_only=True)
    class Child(Base):
        mass: float = 2.0

    @functools.lru_cache(maxsize=7)
    def factorial(number):
        return number * factorial(number - 1) if number else 1

    CHILD = Child(mass=3.0)

    def seen():
        hints = [list(typing.get_type_hints(kind)) for kind in (Repeating, Table, Pair, Child)]
        size = factorial.cache_info().maxsize
        return hints, dataclasses.astuple(CHILD), hasattr(CHILD, "__dict__"), factorial(5), size

    def both():
        return seen(), Fingerprint(seen).value

    (outcome,) = Scheduler(1).fill([Task(0, both)]).run()
    assert outcome.value == both(), outcome.error
    print(seen())
"""


def test_a_worker_sees_a_scripts_classes_as_the_script_does(tmp_path):
    annotation = "multiprocessing.Queue[int]"  # a TypeError, were it evaluated
    text = TRAVELLERS.replace("UNEVALUATED", annotation if sys.version_info >= (3, 14) else repr(annotation))
    hints = [["scale"], ["size"], ["first"], ["gravity", "mass"]]
    assert python(script(tmp_path, text)).stdout == f"{(hints, (9.8, 3.0), False, 120, 7)}\n"


def test_a_default_that_a_subclass_or_its_mixin_states_beats_the_yaml():
    class Plain:
        normalize_advantages: bool = False

    class Bare:
        normalize_advantages = False

    class Unannotated(PPO):
        class Settings(Bare, PPO.Settings):
            pass

    class Stating(PPO):
        class Settings(PPO.Settings):
            normalize_advantages: bool = False

    class Mixing(PPO):
        class Settings(Plain, PPO.Settings):
            pass

    found = [get_defaults(alg, "CartPole-v1")["normalize_advantages"] for alg in (PPO, Stating, Mixing, Unannotated)]
    assert found == [True, False, False, False]


MODEL = "from pydantic import *\nfrom typing import *\nclass Env(BaseModel):\n "
DECLARATIONS = [
    MODEL + "size: int = #",
    MODEL + "_size: int = #",
    MODEL + "size: Annotated[int, AfterValidator(lambda value: value * #)]",
    MODEL + "sizes: list[Annotated[int, BeforeValidator(lambda value: value * #)]] | None",
    "import typing\nclass Options:\n size: typing.Literal[#]\ndef Env(): return typing.get_type_hints(Options)",
    *["from typing import *\ntype Size = Literal[#]\ndef Env(): return Size"] * (sys.version_info >= (3, 12)),
]


@pytest.mark.parametrize("text", DECLARATIONS)
def test_what_an_annotation_declares_counts_as_code(text):
    first, again, edited = (digest_of(text.replace("#", value)) for value in "112")
    assert first == again != edited


def test_wrapping_a_line_does_not_count_but_moving_one_into_a_block_does():
    text = "def Env(a, b):\n for c in a:\n  with c:\n   b = max(a, b)\n  print(a, b)\n return b"
    wrapped = text.replace("(a, b)\n", "(\na,\nb,\n)\n", 1)
    moved = [text.replace("  print", "   print"), text.replace("  print", " print")]
    assert digest_of(text) == digest_of(wrapped) and len({*map(digest_of, [text, *moved])}) == 3


@pytest.mark.parametrize("lines", [1, 300])
def test_the_line_of_a_class_inside_a_function_does_not_count(lines):
    function = "def Env():\n class Inner:\n  def reset(self): self.x = self.y = {}\n return Inner"
    assert (
        digest_of(function.format(0)) == digest_of("\n" * lines + function.format(0)) != digest_of(function.format(1))
    )


def test_chains_of_attributes_are_read_alike():
    def function(first, second, options):
        alias = options; size = alias.size  # noqa: E702 # fmt: skip
        return first + second.rate, size, lambda: options.actor.lr

    chains = bytecode.chains(bytecode.instructions_of(function.__code__))
    assert chains == {"first": {()}, "second": {("rate",)}, "alias": {("size",)}, "size": {()},
                      "options": {(), ("actor", "lr")}}  # fmt: skip

    def closed(options):
        return lambda: options.size

    assert bytecode.chains(bytecode.instructions_of(closed.__code__)) == {"options": {("size",)}}


def test_a_returned_constant_is_loaded():
    steps = [(item.opname, item.argval) for item in own_instructions((lambda: 7).__code__)]
    assert steps[-2:] == [("LOAD_CONST", 7), ("RETURN_VALUE", None)]


class Private(PPO):
    def end_epoch(self):
        return super()._hidden


class Single(PPO):
    def end_epoch(self):
        settings = self.settings; self.gamma = settings.gamma  # noqa: E702 # fmt: skip
        self.rate = self.settings["gamma"]
        return super().end_epoch()


@pytest.mark.parametrize(("kind", "may_read"), [(Private, True), (Single, False)])
def test_what_may_read_the_budget(kind, may_read):
    (task,) = Model(kind, "CartPole-v1").compile(1, in_process=True, defaults=False).tasks
    assert reliance.may_read_budget(task.variant, []) == may_read


class Holder:
    def __init__(self, value):
        self.value = value

    def set(self, value):
        self.value = value


def test_an_attribute_is_followed_however_often_python_has_set_it(capsys):
    """Python speeds up instructions that have run many times, and the faster ones may not tell of a change."""
    for value in range(100):
        Holder(value).set(value)
    holder = Holder(0.0)
    program = make_program(lambda: X * holder.value)
    for value in (1.0, 2.0, 3.0):
        holder.set(value)
        assert program()[0, 0] == value
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("emptied", [False, True])
def test_and_so_is_an_empty_namespace_that_is_filled_at_once(emptied):
    options, facts = SimpleNamespace(), Facts()
    if emptied:
        options.other = 1
    facts.entry(vars(options), "factor")
    vars(options).clear()
    assert facts.hold()
    vars(options).update({"factor": 2})
    assert not facts.hold()


class Doubling(Holder):
    value = property(lambda self: 2.0)


def matched(holder):
    match holder:
        case Holder(value=value):
            return value


@pytest.mark.parametrize(
    ("read", "change"),
    [
        (matched, lambda holder: holder.set(2.0)),
        (lambda holder: holder.value, lambda holder: setattr(holder, "__dict__", {"value": 2.0})),
        (lambda holder: holder.value, lambda holder: setattr(holder, "__class__", Doubling)),
        (lambda holder: holder.get(), lambda holder: setattr(holder.get, "__defaults__", (2.0,))),
    ],
)
def test_and_a_value_that_is_read_or_changed_without_its_name(read, change):
    holder = Holder(1.0)
    holder.get = lambda value=1.0: value
    program = make_program(lambda: X * read(holder))
    change(holder)
    assert program()[0, 0] == 2


class Noisy:
    def __init__(self):
        self.value = random.random()

    @property
    def fresh(self):
        return random.random()

    def __getitem__(self, index):
        return random.random()


def noises():
    yield 0.0
    yield random.random()


NOISY, SEEN = Noisy(), [0.0]


def sliced():
    SEEN[:] = [SEEN[0] + 1]
    return SEEN[0]


@pytest.mark.parametrize(
    "impure",
    [
        lambda: Noisy().value,
        lambda: NOISY.fresh,
        lambda: NOISY[0],
        lambda: sum(noises()),
        lambda: [noise for noise in noises()][1],  # noqa: C416
        lambda: any(random.random() < 0 for _ in range(2)),
        lambda: sliced(),
    ],
)
def test_calls_that_python_has_learnt_to_inline_are_examined(impure, capsys):
    for _ in range(100):
        impure()
    make_program(lambda: X * impure())
    assert "runs eagerly" in capsys.readouterr().err


WITHOUT_NAMES = """
    import torch
    del torch._fused_adam_, torch._fused_adamw_, torch._C._pop_torch_function_stack, torch._C._autograd._get_sequence_nr
    del torch.cpu._is_avx512_bf16_supported, torch._C._dynamo.guards.dict_version
    import json, sys
    from benchsuite import Model
    results = Model("ppo", "CartPole-v1").compile(in_process=True, **json.loads(sys.argv[1])).fit(quiet=True)
    print(results.curves["loss/critic"].tolist())
"""


def test_without_torchs_private_names_a_run_says_so_and_gives_what_eager_torch_gives(tmp_path):
    options = TINY | {"total_steps": 64}  # one update: after it, a last bit may change an action
    options |= {"critic": {"optimizer": "adamw", "max_grad_norm": 0.1, "lr": 0.01}, "actor": {"lr": 0.01}}
    output = python(script(tmp_path, WITHOUT_NAMES), json.dumps(options))
    assert "torch has no torch._C._pop_torch_function_stack, so all runs in eager torch" in output.stderr
    expected = fit_here("ppo", "CartPole-v1", "eager", traced=False, **options).curves["loss/critic"]
    assert json.loads(output.stdout) == pytest.approx(expected.tolist(), rel=1e-4)


def test_a_bullet_id_without_pybullet_gets_the_commands(monkeypatch):
    monkeypatch.setattr(source, "HAS_BULLET", False)
    monkeypatch.delitem(gymnasium.registry, "HopperBulletEnv-v0", raising=False)
    for name in ("HopperBulletEnv-v0", "pybullet_envs_gymnasium:HopperBulletEnv-v0"):
        with pytest.raises(BadInput, match=r'(?s)pip install "\.\[bullet\]".*conda install -c conda-forge pybullet'):
            Model("ppo", name).compile()
