"""The loop that walks a table of instructions, the loop around one instruction, and calls of other code."""

from benchsuite.compile.kernels.language import WORD, Address, Value, Variable, Words, leave, loop, when, while_


def walk(times: Value, words: Words) -> None:
    """Each instruction is its length in words, a kernel's address and that kernel's words. A length of 0 is the end."""
    for _ in loop(times):
        place = Variable(0)
        for _ in while_(lambda: words.rest[place.value].differs(0)):  # noqa: B023
            status = (words.rest + (place.value + 1) * WORD).run()
            with when(status.differs(0)):
                leave(status)
            place.value += words.rest[place.value]


def native(array: Address, function: Address, rows: Value) -> None:
    function.call(array, rows)


def repeat(count: Value, operands: Value, distance: Value, words: Words) -> None:
    """Its words go on with a step for each operand, and then a kernel with its words.

    It moves the operands' addresses, which lie `distance` words after that kernel's, and puts them back at the end.
    """
    steps: Address = words.rest
    kernel = steps + operands * WORD
    addresses = kernel + distance * WORD

    def move(times: Value | int) -> None:
        for operand in loop(operands):
            (addresses + operand * WORD).store(addresses[operand] + steps[operand] * times)

    for index in loop(count):
        status = kernel.run()
        with when(status.differs(0)):
            move(-index)
            leave(status)
        move(1)
    move(-count)
