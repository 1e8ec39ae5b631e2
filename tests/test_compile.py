"""Programs give what eager torch gives."""

import copy
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.multiprocessing.reductions import StorageWeakRef

from benchsuite.compile import Untraceable, couples_rows, host, is_recording, outside, record, replay
from benchsuite.machine_code.processor import HAS_AVX2, HAS_AVX512

F = torch.nn.functional
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.5, 1e-40, 1e-9, 88.0, -104.0, 3e38, math.inf, -math.inf, math.nan]


def calls_of_torch(program):
    return [step.name for step in program.steps if step.kind == "call"]


def assert_same(actual, expected, tolerance=1e-4):
    actual = torch.from_numpy(actual.copy())
    torch.testing.assert_close(actual, expected.detach(), rtol=tolerance, atol=tolerance / 5, equal_nan=True)


def check(function, shape, dtype=torch.float32):
    """Values and gradients, on numbers that the recording has not seen."""
    torch.manual_seed(0)
    x = torch.rand(shape, dtype=dtype, requires_grad=True)

    def both():
        value = function(x)
        weights = torch.linspace(0.5, 1.5, value.numel()).view(value.shape)
        return torch.cat([value.flatten(), torch.autograd.grad((value * weights).sum(), x)[0].flatten()])

    program = replay(record(both))
    for _ in range(2):
        x.detach().normal_()
        assert_same(program(), both(), 1e-4 if dtype == torch.float32 else 1e-10)
    return program


def accumulating(x):
    total = torch.tensor(1.0)
    total += x.sum()
    return total * x


def assigning(x):
    y = x.new_zeros(x.shape)
    y[1:, ::2] = x[:-1, ::2].exp()
    y[0] += x[2]
    y[x > 1] = 3
    y[torch.tensor([2, 0]), torch.tensor([1, -1])] = x[0, :2]
    return y


def classes(x):
    return (x.detach() * 7).sin().argmax(1)


WITH_KERNELS = [
    lambda x: (x.abs() + 1).sqrt().log() / (2 - x.sigmoid()) + (x * x + 1).rsqrt() + x.abs().log1p(),
    lambda x: torch.minimum(x, x.T.mean(1)).clamp(-0.5, 0.5) ** 3 + x.clamp(min=x[0]) + (x * x + 1) ** 0.3 + 2**x,
    lambda x: torch.where(x > 0, x.sin(), 2 * x.cos()).maximum(x[0]) + x.expm1().neg() + torch.atan2(x, x[1]),
    lambda x: F.softplus(30 * x) + (100 * x).sigmoid() + x.relu() + F.softplus(x, 2, 1) + F.logsigmoid(x),
    lambda x: F.elu(x) + F.selu(x) + F.silu(x) + F.gelu(x) + F.gelu(x, approximate="tanh") + F.leaky_relu(x, 0.2),
    lambda x: F.elu(x * 2, inplace=True) + F.hardtanh(x) + x.clone().tanh_().clone().relu_() + x.logaddexp(x[0]),
    lambda x: x.lerp(x[0], 0.7) + x.lerp(x[1], x.sigmoid()) + x.addcmul(x, x[0], value=2).addcdiv(x, x.exp(), value=3),
    lambda x: torch.add(x, x.square(), alpha=3).clone().mul_(2).masked_fill(x < 0, 4) - x.detach() // 0.3 + x % 0.7,
    lambda x: torch.cat([x[:, 1:], x[:, :1].exp()], 1).log_softmax(1) * x.log_softmax(0) + x.softmax(1) * x.softmax(0),
    lambda x: x.logsumexp(0) + x.logsumexp((0, 1)) + x.logsumexp(1, keepdim=True),
    lambda x: x.var(0) + x.std(1, keepdim=True) + x.var(correction=0) + x.norm() + x.norm(dim=0) + x.norm(1, 0),
    lambda x: x.amax(0) + x.amin((0, 1)) + x.max() + x.min(1, keepdim=True)[0] + x.max(0)[0] + x.argmin(0),
    lambda x: x * (x > 2).any(0) + (x > -2).all() + (x > 0).sum(1, keepdim=True) + x.argmax() + x.detach().cumsum(1),
    lambda x: x.view(2, -1, x.shape[1]).mean((0, 2)) * x.sum() + x.view(2, -1, x.shape[1]).sum((0, 1))[0],
    lambda x: x.sort(1)[0] + x.sort(0, descending=True)[0] + x.topk(2, 1)[0].sum() + x.argsort(1),
    lambda x: x.gather(1, classes(x)[:, None]) + x[torch.arange(len(x)), classes(x)][:, None] + x[:, classes(x)[:1]],
    lambda x: x.index_select(1, classes(x)) + x.T[classes(x)].T + x[:, classes(x) - 2],
    lambda x: x.scatter(1, classes(x)[:, None], x[:, :1] * 2) + x.scatter_add(1, classes(x)[:, None], x.exp()[:, :1]),
    lambda x: x.T.index_add(0, classes(x), x @ x.T, alpha=2) + x.index_copy(0, torch.tensor([1]), x[:1]).T,
    lambda x: F.one_hot(classes(x), x.shape[1]) * x + x.repeat(2, 2)[1 : len(x) + 1, 1 : x.shape[1] + 1],
    lambda x: F.layer_norm(x, x.shape[1:], x[0], x[1]) + F.layer_norm(x, x.shape),
    lambda x: F.batch_norm(x, None, None, x[0], x[1], True) + F.batch_norm(x, x[0].detach(), x[1].detach().exp()),
    lambda x: torch.stack([x[1], x[2].tanh()], 1).sum(0, keepdim=True) @ x[:2] + x.T @ x[:, 0] + x[0] @ x[1],
    lambda x: F.linear(x, x[:3] / 4, x[0, :3]).tanh() @ x[:3] + torch.addmm(x, x @ x.T, x, beta=2, alpha=0.1),
    lambda x: torch.baddbmm(x[0, :1], x.view(2, -1, x.shape[1]), x.view(2, -1, x.shape[1]).mT / 4),
    lambda x: F.mse_loss(x, x.cos()) + F.huber_loss(x, x.cos(), "none", 0.7) + F.smooth_l1_loss(x, x.sin(), beta=0.3),
    lambda x: F.cross_entropy(x, classes(x), ignore_index=1) + F.cross_entropy(x, classes(x), reduction="none"),
    lambda x: F.binary_cross_entropy_with_logits(x, x.detach().sigmoid(), reduction="none") + x.double().tanh().float(),
    accumulating,
    assigning,
]
WITH_TORCH = [
    lambda x: x.flip(0).cumsum(0).roll(1) + x.tril() + x.lgamma().clamp(-3, 3) + x.median(0)[0],
    lambda x: F.max_pool2d(F.conv2d(x[None], x[None, None, :2, :2], padding=1), 2),
    lambda x: (x.bfloat16() + torch.ones(1, dtype=torch.bfloat16)).float() + x.int() * 2 + x[:0].sum() + x[:, :0].sum(),
]


@pytest.mark.parametrize("function", WITH_KERNELS + WITH_TORCH)
def test_values_and_gradients_follow_new_inputs(function):
    check(function, (4, 3), torch.float64)
    program = check(function, (38, 45))
    assert bool(calls_of_torch(program)) == (function in WITH_TORCH), calls_of_torch(program)


@settings(max_examples=40)
@given(st.data(), st.integers(1, 2), st.sampled_from([1, 3, 8]), st.sampled_from([1, 5, 16]), st.sampled_from([7, 12]))
def test_convolutions_and_their_gradients(data, rank, channels, filters, side):
    def per_axis(least, most):
        return data.draw(st.tuples(*[st.integers(least, most)] * rank))

    floats = st.just(torch.float32)
    images = data.draw(tensors([data.draw(st.integers(1, 3)), channels, *[side] * rank], floats)).requires_grad_()
    weight = data.draw(tensors([filters, channels, *per_axis(1, 4)], floats)).requires_grad_()
    bias = data.draw(tensors([filters], floats)).requires_grad_()
    stride, padding, dilation = per_axis(1, 3), per_axis(0, 1), per_axis(1, 2)

    def function():
        result = (F.conv1d, F.conv2d)[rank - 1](images, weight, bias, stride, padding, dilation).relu()
        gradients = torch.autograd.grad(result, (images, weight, bias), result.detach() % 3)
        return torch.cat([part.flatten() for part in (result, *gradients)])

    program = replay(record(function))
    assert np.array_equal(program(), function().detach()) and not calls_of_torch(program)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ("shape", "filters", "stride", "padding"),
    [
        ((2, 4, 84, 84), (32, 8, 8), (4, 4), 0),
        ((7, 32, 21, 20), (64, 4, 4), (2, 2), 0),  # the last row is in no patch
        ((8, 48, 9, 11), (50, 3, 3), (1, 1), 1),
        ((9, 40, 10, 17), (37, 3, 5), (1, 2), (1, 0)),
        ((8, 33, 21, 13), (40, 6, 4), (3, 1), (3, 1)),
    ],
)
def test_large_convolutions_multiply_less_and_lose_no_digit(shape, filters, stride, padding, layout):
    torch.manual_seed(0)
    images = torch.rand(shape).contiguous(memory_format=layout)
    inputs = [images, torch.randn(filters[0], shape[1], *filters[1:]), torch.randn(filters[0])]
    slope = torch.randn_like(F.conv2d(*inputs, stride, padding))

    def parts(dtype):
        leaves = [part.to(dtype).requires_grad_() for part in inputs]
        result = F.conv2d(*leaves, stride, padding)
        return [result.detach(), *torch.autograd.grad(result, leaves, slope.to(dtype))]

    program = replay(record(lambda: torch.cat([part.flatten() for part in parts(torch.float32)])))
    exact = parts(torch.float64)
    for found, expected in zip(torch.from_numpy(program()).split([part.numel() for part in exact]), exact):
        assert (found - expected.flatten()).abs().max() < 3e-6 * expected.abs().max()
    multiplications = sum(step.outputs[0].size for step in program.steps if step.kind == "product")
    assert multiplications < 0.9 * 3 * slope.numel() * inputs[1][0].numel()


@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "sqrt", "relu", "abs", "sign", "round", "nan_to_num"]
)
def test_functions_are_right_to_a_few_units_in_the_last_place(name):
    magnitudes = torch.cat([torch.logspace(-44, 38, 20_000), torch.linspace(0, 110, 50_001)])
    x, function = torch.cat([magnitudes, -magnitudes, torch.tensor(SPECIAL)]), getattr(torch, name)
    expected = function(x) if name == "nan_to_num" else function(x.double()).float()
    actual = replay(record(lambda: function(x)))()
    np.testing.assert_allclose(actual, expected, rtol=4e-7, atol=1e-38)


BINARY = ["add", "sub", "mul", "div", "maximum", "minimum", "eq", "ne", "lt", "ge", "remainder", "floor_divide", "fmod"]


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(torch, name) for name in BINARY),
        lambda x, y: x.clamp(y, y + 1),
        lambda x, y: torch.ops.aten.threshold_backward(*torch.broadcast_tensors(x, y), 0),
        *(
            lambda x, y, name=name: getattr(torch, name)(torch.stack(torch.broadcast_tensors(x, y, x), 2), 2)
            for name in ("sum", "amax", "amin", "argmax", "argmin", "logsumexp", "softmax", "log_softmax", "argsort")
        ),
        lambda x, y: (x + y).amax(1) + (x + y).amin(0),
        lambda x, y: (x * y).argsort(dim=1, descending=True, stable=True),
        lambda x, y: x @ y[None],
    ],
)
def test_nan_and_infinities_spread_as_in_torch(function):
    y = torch.tensor([value for value in SPECIAL if not 0 < value < 1e-30 and not 1e30 < value < math.inf] * 2)
    assert_same(replay(record(lambda: function(y[:, None], y)))(), function(y[:, None], y))


DTYPES = st.sampled_from([torch.float32, torch.float32, torch.float64, torch.int64, torch.bool, torch.uint8])
SHAPES = st.lists(st.sampled_from([0, 1, 1, 2, 2, 3, 3, 5, 8, 9, 35]), max_size=3)


@st.composite
def tensors(draw, shape, dtypes=DTYPES):
    """Small whole numbers, in any order of axes, with gaps and offsets."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 2])) for _ in shape]
    margin = draw(st.integers(0, 1))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 9)))
    sizes = [shape[axis] * step + margin for axis, step in zip(order, steps)]
    whole = torch.randint(-4, 5, sizes, generator=generator).to(draw(dtypes))
    return whole[tuple(slice(margin, None, step) for step in steps)].permute(
        [order.index(a) for a in range(len(shape))]
    )


def check_any(function):
    try:
        expected = function()
    except (RuntimeError, IndexError):
        return
    assert_same(replay(record(function))(), expected)


@settings(max_examples=200)
@given(st.data(), SHAPES, st.sampled_from([*BINARY, "logical_or", "bitwise_xor", "bitwise_right_shift", "pow"]))
def test_arithmetic_on_any_shapes_strides_and_dtypes(data, shape, name):
    other_shape = [data.draw(st.sampled_from([size, 1])) for size in shape[data.draw(st.integers(0, 3)) :]]
    x = data.draw(tensors(shape))
    y = data.draw(tensors(other_shape) | st.sampled_from([2, -3, 1.5, True]))
    if isinstance(y, torch.Tensor) or name not in ("maximum", "minimum", "logical_or"):
        check_any(lambda: getattr(torch, name)(x, y))


@settings(max_examples=200)
@given(
    st.data(),
    SHAPES,
    st.sampled_from(["sum", "mean", "amax", "argmin", "any", "all", "logsumexp", "cumsum", "softmax", "max"]),
)
def test_reductions_on_any_shapes_strides_and_dtypes(data, shape, name):
    x, axes = data.draw(tensors(shape)), st.integers(0, max(len(shape) - 1, 0))
    dim = data.draw(axes if name in ("argmin", "cumsum", "softmax", "max") else st.lists(axes, unique=True))
    options = {} if name in ("cumsum", "softmax") else {"keepdim": data.draw(st.booleans())}
    check_any(lambda: getattr(x, name)(dim, **options)[1] if name == "max" else getattr(x, name)(dim, **options))


@settings(max_examples=150)
@given(st.data(), st.lists(st.sampled_from([1, 2, 3, 7, 8, 16, 21, 40, 70, 300]), min_size=3, max_size=3))
def test_products_of_any_shapes_and_strides(data, sizes):
    (rows, inner, columns), dtype = sizes, st.just(data.draw(st.sampled_from([torch.float32, torch.float64])))
    left, right = data.draw(tensors([rows, inner], dtype)), data.draw(tensors([inner, columns], dtype))
    bias = data.draw(tensors(data.draw(st.sampled_from([[columns], [rows, 1], [rows, columns], []])), dtype))
    function = data.draw(
        st.sampled_from(
            [
                lambda: left @ right,
                lambda: torch.addmm(bias, left, right),
                lambda: torch.addmm(bias, left, right).relu(),
                lambda: torch.ops.aten.threshold_backward(left @ right, (left @ right.abs()).relu(), 0),
            ]
        )
    )
    assert np.array_equal(replay(record(function))(), function())


@settings(max_examples=40)
@given(st.data(), st.sampled_from([32, 37, 64, 300]), st.sampled_from([64, 192]), st.sampled_from([64, 128]))
def test_products_after_a_relu_skip_its_zeros(data, rows, inner, columns):
    floats = st.just(torch.float32)
    left = data.draw(tensors([rows, inner], floats))
    right = data.draw(tensors([inner, columns], floats))
    bias = data.draw(tensors(data.draw(st.sampled_from([[columns], [rows, 1]])), floats))
    gate = data.draw(tensors([rows, columns], floats)).contiguous()
    left[3] = -1
    left[5, 7] = data.draw(st.sampled_from([1, math.nan, math.inf]))
    right[9, 2] = data.draw(st.sampled_from([1, math.nan, math.inf]))
    finish = data.draw(
        st.sampled_from([torch.clone, torch.relu, lambda x: torch.ops.aten.threshold_backward(x, gate.relu(), 0)])
    )

    def function():
        return finish(torch.addmm(bias, left.relu(), right))

    program = replay(record(function))
    assert ("sparse" in [step.name for step in program.steps]) == (HAS_AVX2 and not HAS_AVX512)
    assert np.array_equal(program(), function(), equal_nan=True)


STATEMENTS = [
    lambda a, b, c: a.copy_(b),
    lambda a, b, c: a.add_(b),
    lambda a, b, c: a.copy_(b.T + c),
    lambda a, b, c: a.copy_(a.T.clone()),
    lambda a, b, c: a.copy_(b @ c % 5),
    lambda a, b, c: a.copy_((b % 3) @ (c % 3)),
    lambda a, b, c: a[1:].copy_(b[:-1] + 1),
    lambda a, b, c: a[0].copy_(b.sum(0)),
    lambda a, b, c: a.T.fill_(2),
    lambda a, b, c: torch.add(b, c, out=a) if a.is_contiguous() else a,
    lambda a, b, c: a.index_copy_(0, torch.tensor([2]), b[:1].clone()),
    lambda a, b, c: torch._foreach_add_([a, b], [c + 1, c + 2]),
    lambda a, b, c: host(lambda array: np.negative(array, array), a),
    lambda a, b, c: a.clone(),
    lambda a, b, c: a + b,
    lambda a, b, c: a + b,
    lambda a, b, c: a.relu(),
    lambda a, b, c: a.T.cumsum(0).T,
    lambda a, b, c: a.T.cumsum(0),
    lambda a, b, c: a.flip(0),
    lambda a, b, c: torch.cat([a, b])[1:4],
    lambda a, b, c: torch.zeros(3, 3),
]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(STATEMENTS), st.tuples(*[st.integers(1, 5)] * 3)), max_size=8))
def test_any_sequence_of_writes_leaves_what_eager_torch_leaves(statements):
    def run(state):
        pool = [*state, state[0] * 2, state[1] + 1]
        for statement, places in statements:
            result = statement(*(pool[-place] for place in places))
            if isinstance(result, torch.Tensor) and result.shape == (3, 3):
                pool.append(result)
        return pool[-1]

    start = torch.arange(27.0).view(3, 3, 3) % 4 - 1
    eager, compiled = start.clone(), start.clone()
    program = replay(record(lambda: run(compiled)))
    assert torch.equal(compiled, start)
    run(eager)
    assert_same(program(2), run(eager))
    assert torch.equal(compiled, eager)


def test_no_bit_depends_on_where_the_inputs_lie():
    numbers, results = torch.randn(37, 75), set()
    for shift in range(9):
        x = torch.empty(numbers.numel() + shift)[shift:].view(37, 75).copy_(numbers)
        results.add(replay(record(lambda: (x @ x.T).tanh().sum(0) + x.exp().sum() + x @ x[0]))().tobytes())  # noqa: B023
    assert len(results) == 1


def test_tanh_is_within_2e_7_and_reaches_its_limits():
    x = torch.linspace(-20, 20, 1_000_001)
    actual = replay(record(x.tanh))()
    assert np.abs(actual - np.tanh(x.double().numpy())).max() < 2e-7
    assert (actual.min(), actual.max()) == (-1, 1)


def test_adams_moments_do_not_stick_among_subnormal_numbers():
    weight, gradient, mean, square, count = torch.ones(9), torch.zeros(9), torch.ones(9), torch.ones(9), torch.ones(())
    options = {"lr": 0.0, "beta1": 0.9, "beta2": 0.9, "weight_decay": 0.0, "eps": 1e-8}
    lists = [weight], [gradient], [mean], [square], [], [count]
    replay(record(lambda: torch._fused_adam_(*lists, **options, amsgrad=False, maximize=False)))(2000)
    assert not mean.any() and not square.any()


def test_tensors_that_share_a_numpy_array_are_known_to_overlap():
    memory = np.arange(6.0)
    first, second = torch.from_numpy(memory[:4]), torch.from_numpy(memory[2:])

    def swap():
        before = second.clone()
        first.zero_()
        return before + 1

    assert replay(record(swap))().tolist() == [3, 4, 5, 6]


@pytest.mark.parametrize("step", [torch._fused_adam_, torch._fused_adamw_])
@pytest.mark.parametrize("decay", [0.0, 0.1])
def test_training_with_dropout_batch_norm_and_adam_is_that_of_eager_torch(step, decay):
    torch.manual_seed(0)
    layers = torch.nn.Linear(5, 19, bias=False), torch.nn.BatchNorm1d(19), torch.nn.Dropout(0.3), torch.nn.Linear(19, 1)
    network, x = torch.nn.Sequential(*layers), torch.randn(16, 5)

    def trainer(network):
        weights = torch.nn.utils.parameters_to_vector(network.parameters()).detach()
        torch.nn.utils.vector_to_parameters(weights, network.parameters())
        mean, square, count, rate = weights * 0, weights * 0, torch.zeros(()), torch.tensor(0.01)

        def update():
            torch.rand(3)  # unused, but it moves the generator
            gradients = torch.autograd.grad(network(x).square().mean(), list(network.parameters()))
            flat = torch.cat([gradient.flatten() for gradient in gradients])
            step(
                [weights], [flat], [mean], [square], [], [count.add_(1)], lr=rate, beta1=0.9, beta2=0.99,
                weight_decay=decay, eps=1e-5, amsgrad=False, maximize=False, grad_scale=flat.norm().clamp(min=0.1),
            )  # fmt: skip

        return update

    twin = copy.deepcopy(network)
    eager, generator = trainer(twin), torch.get_rng_state()
    program = replay(record(trainer(network)))
    assert program(5) is None and set(calls_of_torch(program)) == {"rand", "bernoulli"}
    after = torch.get_rng_state()
    torch.set_rng_state(generator)
    for _ in range(5):
        eager()
    assert torch.equal(torch.get_rng_state(), after)
    torch.testing.assert_close(network.state_dict(), twin.state_dict())


@pytest.mark.parametrize("index", [3, -4, 2**62, -(2**63)])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, index: x[index],
        lambda x, index: x[index, index * 0],
        lambda x, index: x.index_select(1, index),
        lambda x, index: x.gather(0, index[None]),
        lambda x, index: x.index_put_((index,), x[0] + 1),
        lambda x, index: x.index_copy_(0, index, x[:2] + 1),
        lambda x, index: x.scatter_add_(0, index[None], x + 1),
        lambda x, index: F.cross_entropy(x[:2], index),
    ],
)
def test_an_index_out_of_range_is_refused_before_anything_is_written(function, index):
    x, indices = torch.zeros(3, 3), torch.tensor([0, 1])
    program = replay(record(lambda: function(x, indices)))
    indices[1] = index
    with pytest.raises(IndexError):
        program()
    assert not x.any()


def test_a_program_survives_a_division_by_zero():
    x, y = torch.full((3, 9), -(2**63)), torch.ones(3, 1, dtype=torch.int64)
    program = replay(record(lambda: x // y))
    y[2] = 0
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        program()
    y[:, 0] = torch.tensor([2, 4, -1])
    assert program()[:, 0].tolist() == [-(2**62), -(2**61), -(2**63)]


@pytest.mark.parametrize("right", [False, True])
def test_searching(right):
    ordered, values = torch.tensor([[0.0, 1, 1, 4], [2, 2, 3, 9]]), torch.tensor([[1, -1, math.nan], [2, 9, 5]])
    for sequence in (ordered, ordered[0]):
        check_any(lambda: torch.searchsorted(sequence, values, right=right))  # noqa: B023


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x.sum().item(),
        lambda x: x * (2 if x.sum() > 0 else 3),
        lambda x: x[x > 0].sum(),
        lambda x: x.nonzero(),
        lambda x: x.unique(),
        lambda x: torch.tensor(x.tolist()),
        lambda x: torch.tensor([[x[0]], [x[1]]]),
        lambda x: x * np.asarray(x).sum(),
        lambda x: x.tensor_split(x[:1].long())[0],
        lambda x: x.unsqueeze_(0),
        lambda x: torch.default_generator.manual_seed(1) and x,
        lambda x: torch.default_generator.manual_seed(1) and x + torch.rand(3),
    ],
)
def test_what_a_graph_would_freeze_is_refused_and_leaves_no_trace(function):
    x, generator = torch.zeros(3), torch.get_rng_state()
    with pytest.raises(Untraceable):
        record(lambda: function(x.add_(torch.rand(3))))
    assert x.tolist() == [0, 0, 0] and torch.equal(torch.get_rng_state(), generator) and not is_recording()


def test_a_recording_keeps_no_temporary_alive():
    x = torch.ones(3)

    def function():
        temporary = StorageWeakRef((x + 1)[1:].untyped_storage())
        assert temporary.expired()
        return x[1:].unsqueeze_(0) * 2

    assert replay(record(function))().tolist() == [[2, 2]]


def test_what_is_made_outside_is_live_and_may_be_recorded_itself():
    made = []

    def function():
        with outside():
            assert not is_recording()
            made.append(torch.rand(2).fill_(1))
            replay(record(lambda: made[0].mul_(3)))()
            with pytest.raises(Untraceable):
                record(made[0].tolist)
        assert is_recording()
        return made[0] + 1

    program = replay(record(function))
    assert program().tolist() == [4, 4]
    made[0][0] = 7
    assert program().tolist() == [8, 4]


def test_a_host_function_runs_in_its_place_and_not_while_recording():
    x, seen = torch.ones(2), []

    def double(array):
        seen.append(array.tolist())
        array *= 2

    def function():
        y = x + 1
        host(double, y)
        x.copy_(y)

    replay(record(function))(2)
    function()
    assert seen == [[2, 2], [5, 5], [11, 11]] and x.tolist() == [22, 22]


COLUMN, WEIGHT = torch.randn(10, 6), torch.randn(6, 6)


def couples(function, rows=64, length=1):
    def on_rows(count):
        indices = torch.zeros(count * length, dtype=torch.int64)
        return lambda: function(COLUMN.index_select(0, indices))

    return couples_rows(on_rows, rows, length)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.layer_norm(F.gelu(x @ WEIGHT), [6]).softmax(1).sort(1)[0][:, :3].cumsum(1).mean(1),
        lambda x: x.gather(1, x.argmax(1, keepdim=True)) + x[torch.arange(len(x)), x.argmin(1)][:, None],
        lambda x: torch.bmm(x.view(-1, 2, 3), x.view(-1, 3, 2)).flatten(1).var(1) + WEIGHT.sum(),
        lambda x: torch.stack([x, x.exp()]).amin(0) + torch.cat([x, x[:, :0], torch.ones(len(x), 1)], 1)[:, 1:],
        lambda x: (x.expand(2, -1, -1) @ WEIGHT.expand(2, 6, 6)).permute(1, 0, 2).reshape(len(x), -1),
        lambda x: F.max_pool2d(F.conv2d(x.view(-1, 1, 2, 3), WEIGHT[:4].view(6, 1, 2, 2), padding=1), 2).flatten(1),
        lambda x: F.one_hot(x.argmax(1), 6) * x.flip(1).lgamma() + WEIGHT[x.argmax(1)] + F.pad(x[:, 1:], (1, 0)),
        lambda x: F.cross_entropy(x, x.argmax(1), reduction="none") + F.huber_loss(x, -x, reduction="none").sum(1),
    ],
)
def test_ordinary_work_on_each_row_is_understood(function):
    assert not couples(function) and not couples(function, rows=6, length=4)


def test_the_samples_of_a_row_may_mix():
    def function(x):
        return x.view(-1, 4, 6).cumsum(1).flatten(0, 1)

    assert not couples(function, length=4)
    assert couples(lambda x: x.view(4, -1, 6).cumsum(0).flatten(0, 1), length=4)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean(0),
        lambda x: x * x[0],
        lambda x: x * x[-1],
        lambda x: x / len(x),
        lambda x: x * torch.ones(len(x)).sum(),
        lambda x: x * torch.arange(len(x))[:, None],
        lambda x: x * torch.full((1,), len(x)),
        lambda x: x * torch.tensor(len(x)),
        lambda x: x * torch.arange(100.0)[: len(x), None],
        lambda x: x * torch.arange(100.0)[len(x)],
        lambda x: x * 2 if len(x) == 64 else x * 3,
        lambda x: (x @ x.T).sum(1),
        lambda x: x.softmax(0),
        lambda x: x.cumsum(0),
        lambda x: x.sort(0)[0],
        lambda x: x.flip(0),
        lambda x: x.roll(1),
        lambda x: x.tril(),
        lambda x: x[x.argmax(1)],
        lambda x: x.T.reshape(-1, 6),
        lambda x: x.view(6, -1).T,
        lambda x: torch.cat([x[1:], x[:1]]),
        lambda x: torch.cat([x, x])[1:][: len(x)],
        lambda x: torch.cat([x, x])[::2],
        lambda x: F.batch_norm(x, None, None, training=True),
        lambda x: F.conv1d(x.T[None], WEIGHT.view(2, 6, 3), padding=1)[0].T,
        lambda x: F.dropout(x),
        lambda x: x * WEIGHT.mul_(1)[0],
        lambda x: host(print, x) or x,
        lambda x: x * x.sum().item(),
    ],
)
def test_all_that_may_couple_rows_is_found(function):
    assert couples(function)
