"""A small language for kernels: Python that writes LLVM's code as it runs.

A `Value` is a number or a vector of numbers in a register, and `for index in loop(...)` writes a loop. Plain Python
loops and branches happen while compiling. Vectors are explicit and no rule of IEEE arithmetic is relaxed, so NaN
spreads, and the order of a sum depends on nothing but shapes.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from llvmlite import ir

Kind = Any  # the type of one number
FLOAT, DOUBLE, POINTER = ir.FloatType(), ir.DoubleType(), ir.PointerType()
BIT, BYTE, INT, LONG = (ir.IntType(bits) for bits in (1, 8, 32, 64))
KINDS = {"float32": FLOAT, "float64": DOUBLE, "int32": INT, "int64": LONG, "uint8": BYTE, "bool": BYTE}
FLOATS = ("float32", "float64")
NUMBERS = (*FLOATS, "int64")
WORD = 8  # bytes

_builders: list[Any] = []  # the last one writes the current function


def _code() -> Any:
    return _builders[-1]


def size_of(kind: Kind) -> int:
    return 4 if kind == FLOAT else 8 if kind == DOUBLE else int(kind.width) // 8


def _type(kind: Kind, lanes: int) -> Any:
    return kind if lanes == 1 else ir.VectorType(kind, lanes)


def _arithmetic(of_floats: str, of_integers: str, reflected: bool = False) -> Callable[["Value", "Operand"], "Value"]:
    def method(self: "Value", other: "Operand") -> "Value":
        first, second = _alike(other, self) if reflected else _alike(self, other)
        return Value(getattr(_code(), of_floats if self.is_float else of_integers)(first.raw, second.raw))

    return method


def _comparison(sign: str) -> Callable[["Value", "Operand"], "Value"]:
    def method(self: "Value", other: "Operand") -> "Value":
        first, second = _alike(self, other)
        if self.is_float:
            compare = _code().fcmp_unordered if sign == "!=" else _code().fcmp_ordered
        else:
            compare = _code().icmp_unsigned if self.kind == BYTE else _code().icmp_signed
        return Value(compare(sign, first.raw, second.raw))

    return method


class Value:
    """Bytes are unsigned, and other integers signed. Their `/` and `%` round towards zero."""

    def __init__(self, raw: Any) -> None:
        self.raw = raw
        is_vector = isinstance(raw.type, ir.VectorType)
        self.kind: Kind = raw.type.element if is_vector else raw.type
        self.lanes: int = raw.type.count if is_vector else 1
        self.is_float = self.kind in (FLOAT, DOUBLE)

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "sdiv"), _arithmetic("fdiv", "sdiv", reflected=True)
    __mod__ = _arithmetic("frem", "srem")
    __and__, __or__, __xor__ = _arithmetic("", "and_"), _arithmetic("", "or_"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    equals, differs = _comparison("=="), _comparison("!=")

    def __neg__(self) -> "Value":
        return Value(_code().fneg(self.raw)) if self.is_float else 0 - self

    def __invert__(self) -> "Value":
        return self ^ -1

    def __abs__(self) -> "Value":
        return intrinsic("fabs", self) if self.is_float else select(self < 0, -self, self)

    def __getitem__(self, lane: int) -> "Value":
        return self if self.lanes == 1 else Value(_code().extract_element(self.raw, INT(lane)))

    def is_nan(self) -> "Value":
        return self.differs(self)

    def to(self, kind: Kind) -> "Value":
        is_unsigned = self.kind in (BIT, BYTE)
        if kind == self.kind:
            return self
        if self.is_float and kind == BYTE:
            return self.to(LONG).to(BYTE)
        if self.is_float:
            name = "fpext" if kind == DOUBLE else "fptrunc" if kind == FLOAT else "fptosi"
        elif kind in (FLOAT, DOUBLE):
            name = "uitofp" if is_unsigned else "sitofp"
        else:
            name = "trunc" if kind.width < self.kind.width else "zext" if is_unsigned else "sext"
        return Value(getattr(_code(), name)(self.raw, _type(kind, self.lanes)))

    def bits_as(self, kind: Kind) -> "Value":
        return Value(_code().bitcast(self.raw, _type(kind, self.lanes)))

    def spread(self, lanes: int) -> "Value":
        """A number in every lane."""
        if lanes == self.lanes:
            return self
        vector = Value(_code().insert_element(_type(self.kind, lanes)(ir.Undefined), self.raw, INT(0)))
        return shuffle(vector, vector, [0] * lanes)


Operand = Value | float


def constant(number: float | Sequence[int], kind: Kind = LONG, lanes: int = 1) -> Value:
    if isinstance(number, Sequence):
        return Value(_type(kind, len(number))(list(number)))
    return Value(_type(kind, lanes)(number if lanes == 1 else [number] * lanes))


def _alike(*operands: Operand) -> list[Value]:
    values = [operand for operand in operands if isinstance(operand, Value)]
    kind, lanes = (values[0].kind, max(value.lanes for value in values)) if values else (LONG, 1)
    return [item.spread(lanes) if isinstance(item, Value) else constant(item, kind, lanes) for item in operands]


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    first, second = (value.spread(max(value.lanes, condition.lanes)) for value in _alike(if_true, if_false))
    return Value(_code().select(condition.raw, first.raw, second.raw))


def at_most(value: Value, limit: Operand) -> Value:
    """A `value` that is NaN stays so."""
    return select(value > limit, limit, value)


def at_least(value: Value, limit: Operand) -> Value:
    return select(value < limit, limit, value)


def shuffle(first: Value, second: Value, lanes: Sequence[int]) -> Value:
    """The second vector's lanes are numbered after the first's."""
    if len(lanes) == 1:
        return (first, second)[lanes[0] // first.lanes][lanes[0] % first.lanes]
    return Value(_code().shuffle_vector(first.raw, second.raw, constant(lanes, INT).raw))


def across_lanes(combine: Callable[[Value, Value], Value], vector: Value) -> Value:
    while vector.lanes > 1:
        half = vector.lanes // 2
        vector = combine(shuffle(vector, vector, range(half)), shuffle(vector, vector, range(half, 2 * half)))
    return vector


def first_lanes(count: Value, lanes: int) -> Value:
    """A mask."""
    return constant(range(lanes), INT) < at_most(count, lanes).to(INT)


def as_bits(mask: Value) -> Value:
    """An integer with a bit for each lane."""
    return Value(_code().bitcast(mask.raw, ir.IntType(mask.lanes)))


def lowest_bit(bits: Value) -> Value:
    """The place of the lowest bit that is set. There must be one."""
    return Value(_code().cttz(bits.raw, BIT(1)))


def _call_by_name(name: str, returned: Any, *arguments: Any) -> Any:
    module = _code().module
    signature = ir.FunctionType(returned, [argument.type for argument in arguments])
    return _code().call(module.globals.get(name) or ir.Function(module, signature, name), arguments)


def _suffix(kind: Kind, lanes: int) -> str:
    return f"v{lanes}{kind.intrinsic_name}" if lanes > 1 else str(kind.intrinsic_name)


def intrinsic(name: str, *operands: Operand) -> Value:
    values = _alike(*operands)
    full_name = f"llvm.{name}.{_suffix(values[0].kind, values[0].lanes)}"
    return Value(_call_by_name(full_name, values[0].raw.type, *(value.raw for value in values)))


def multiply_add(first: Operand, second: Operand, addend: Operand) -> Value:
    return intrinsic("fmuladd", first, second, addend)


def from_c_library(name: str, *values: Value) -> Value:
    """Of single numbers."""
    kind = values[0].kind
    return Value(_call_by_name(name + "f" * (kind == FLOAT), kind, *(value.raw for value in values)))


class Address:
    """It counts in bytes, and need not be aligned."""

    def __init__(self, raw: Any) -> None:
        self.raw = raw

    def __add__(self, offset: Value | int) -> "Address":
        return Address(_code().gep(self.raw, [_alike(offset)[0].raw], source_etype=BYTE))

    def __getitem__(self, index: Value | int) -> Value:
        """An entry of a table of integers."""
        return (self + index * WORD).load(LONG)

    def load(self, kind: Kind, lanes: int = 1, mask: Value | None = None) -> Value:
        """Lanes outside the mask are zero, and their memory is not touched."""
        if mask is None:
            return Value(_code().load(self.raw, typ=_type(kind, lanes), align=1))
        name, zeros = f"llvm.masked.load.{_suffix(kind, lanes)}.p0", constant(0, kind, lanes).raw
        return Value(_call_by_name(name, zeros.type, self.raw, INT(1), mask.raw, zeros))

    def store(self, value: Value, mask: Value | None = None) -> None:
        if mask is None:
            _code().store(value.raw, self.raw, align=1)
        else:
            name = f"llvm.masked.store.{_suffix(value.kind, value.lanes)}.p0"
            _call_by_name(name, ir.VoidType(), value.raw, self.raw, INT(1), mask.raw)

    def unless(self, condition: Value, other: "Address") -> "Address":
        return Address(_code().select(condition.raw, other.raw, self.raw))

    def run(self) -> Value:
        """Call the kernel whose address lies here, on the words that follow."""
        signature = ir.FunctionType(LONG, [POINTER])
        kernel = _code().inttoptr(self[0].raw, signature.as_pointer())
        return Value(_code().call(kernel, [(self + WORD).raw]))

    def call(self, array: "Address", rows: Value) -> None:
        """Call the function that starts here, which is a `NativeFunction`."""
        signature = ir.FunctionType(LONG, [POINTER, LONG])
        _code().call(_code().inttoptr(_code().ptrtoint(self.raw, LONG), signature.as_pointer()), [array.raw, rows.raw])


def _on_stack(content: Any) -> Any:
    current = _code().block
    _code().position_at_start(_code().function.entry_basic_block)
    slot = _code().alloca(content)
    _code().position_at_end(current)
    return slot


def scratch(size: int) -> Address:
    slot = _on_stack(ir.ArrayType(BYTE, size))
    slot.align, slot.type = 64, POINTER
    return Address(slot)


class Variable:
    """A value that changes within a loop or a branch."""

    def __init__(self, start: Operand) -> None:
        [first] = _alike(start)
        self._slot = _on_stack(first.raw.type)
        self.value = first

    @property
    def value(self) -> Value:
        return Value(_code().load(self._slot))

    @value.setter
    def value(self, value: Value) -> None:
        _code().store(value.raw, self._slot)


def while_(condition: Callable[[], Value]) -> Iterator[None]:
    test, body, end = (_code().append_basic_block() for _ in range(3))
    _code().branch(test)
    _code().position_at_end(test)
    _code().cbranch(condition().raw, body, end)
    _code().position_at_end(body)
    yield
    _code().branch(test)
    _code().position_at_end(end)


def loop(stop: Value | int, start: Value | int = 0, step: Value | int = 1) -> Iterator[Value]:
    index = Variable(start)
    for _ in while_(lambda: index.value < stop):
        yield index.value
        index.value += step


def strips(count: Value, widths: Sequence[int], done: Variable | None = None) -> Iterator[tuple[Value, int]]:
    """Cover a range with as many strips of each width as still fit. Gives their starts and widths."""
    done = done or Variable(0)
    for width in widths:
        for _ in while_(lambda: done.value + width <= count):  # noqa: B023
            yield done.value, width
            done.value += width


def when(condition: Value) -> AbstractContextManager[None]:
    return _code().if_then(condition.raw)  # type: ignore[no-any-return]


def either(condition: Value) -> Iterator[bool]:
    """Write both sides of a branch."""
    with _code().if_else(condition.raw) as sides:
        for is_true, side in zip((True, False), sides):
            with side:
                yield is_true


def leave(status: Value | int = 0) -> None:
    """End the kernel. Any status but 0 ends the program too."""
    _code().ret(_alike(status)[0].raw)


def _define(module: Any, name: str, types: Sequence[Any], body: Callable[..., None]) -> Any:
    function = ir.Function(module, ir.FunctionType(LONG, types), name)
    function.attributes.add("noinline")
    function.attributes.add("nounwind")
    _builders.append(ir.IRBuilder(function.append_basic_block()))
    body(*(Address(argument) if argument.type == POINTER else Value(argument) for argument in function.args))
    leave()
    _builders.pop()
    return function


def call(name: str, body: Callable[..., None], *arguments: Value | Address) -> None:
    """Run `body` as a function of its own, which has all registers to itself."""
    module, raw = _code().module, [argument.raw for argument in arguments]
    _code().call(module.globals.get(name) or _define(module, name, [item.type for item in raw], body), raw)


class Words:
    """The arguments of a kernel, as they lie in an instruction."""

    def __init__(self, start: Address) -> None:
        self.rest = start

    def number(self) -> Value:
        number = self.rest[0]
        self.rest += WORD
        return number

    def address(self) -> Address:
        return Address(_code().inttoptr(self.number().raw, POINTER))


def define_kernel(module: Any, name: str, body: Callable[..., None]) -> None:
    """Each parameter of `body` is filled from the next word, by its annotation. One of `Words` takes the rest."""

    def read_and_run(start: Address) -> None:
        words = Words(start)
        readers: dict[Any, Callable[[], Any]] = {Value: words.number, Address: words.address, Words: lambda: words}
        body(*(readers[parameter.annotation]() for parameter in inspect.signature(body).parameters.values()))

    _define(module, name, [POINTER], read_and_run)
