"""Rules for call, conditional and while. Their bodies grow by the same rules as the entry."""

from .computation import Computation, rule
from .reductions import reduced, some_monoid
from .values import replaced

MAX_DEPTH = 3


def open_body(c, arguments):
    body = Computation(c.program, c)
    body.pool += [body.capture(argument) for argument in arguments]
    return body


def grow_body(body):
    body.grow(body.random.choice([0, 1, 1, 2] if body.program.is_large else [0, 1, 2, 3, 5]))


def value_shaped_as(body, like):
    """Takes in a value that nothing uses yet, if there is one, so that little of the body is dead."""
    unused = [value for value in body.unused() if value not in body.parameters]
    if not unused:
        return body.operand(like.type, like.sizes)
    x = unused[-1]
    spread = body.adapted(x, like.sizes)
    if spread is None:
        spread = body.broadcast(reduced(body, x, some_monoid(body, x.type), range(x.rank)), like.sizes)
    body.used.add(x.name)
    spread = body.convert(spread, like.type)
    if spread.sizes == x.sizes and body.chance(0.6):
        return spread
    return body.apply(some_monoid(body, like.type), spread, body.operand(like.type, like.sizes))


def some_arguments(c, x):
    return c.shuffled([x, *c.random.choices(c.pool, k=c.random.randint(0, 2))])


@rule(1.5)
def call(c, x):
    if c.depth >= MAX_DEPTH:
        return None
    body = open_body(c, some_arguments(c, x))
    grow_body(body)
    results = body.unused() or body.pool[-1:]
    name = body.finish(results, gives_tuple=True)
    made: list = []
    for _ in range(c.random.choice([1, 1, 2])):
        arguments = [c.operand(v.type, v.sizes) for v in body.captured] if made else body.captured
        made += c.emit_tuple(results, "call", *arguments, to_apply=name)
    return made


@rule(2)
def conditional(c, x):
    if c.depth >= MAX_DEPTH:
        return None
    is_indexed = c.chance(0.5)
    likes, names, arguments = some_arguments(c, x), [], []
    for _ in range(c.random.randint(1, 4) if is_indexed else 2):
        body = open_body(c, some_arguments(c, x))
        grow_body(body)
        results = [value_shaped_as(body, like) for like in likes]
        takes_tuple = len(body.captured) > 1 or c.chance(0.5)
        names.append(body.finish(results, takes_tuple, gives_tuple=True))
        arguments.append(c.pack(body.captured) if takes_tuple else body.captured[0])
    if is_indexed:
        index = c.operand("s32", ()) if c.chance(0.5) else c.apply("subtract", c.raw_input("s32", ()), 2)
        return c.emit_tuple(likes, "conditional", index, *arguments, branch_computations=names)
    branches = {"true_computation": names[0], "false_computation": names[1]}
    return c.emit_tuple(likes, "conditional", c.operand("pred", ()), *arguments, **branches)


def updated_row(body, array, counter):
    """As a scan does: reads the counter's row or the one before, and writes the counter's."""
    axis, zero = 0 if body.chance(0.7) else body.random.randrange(array.rank), body.splat("s32", (), 0)
    sizes = replaced(array.sizes, axis, 1)
    read_at = replaced(
        [zero] * array.rank, axis, counter if body.chance(0.5) else body.apply("subtract", counter, 1)
    )
    row = body.emit(array.type, sizes, "dynamic-slice", array, *read_at, dynamic_slice_sizes=sizes)
    body.pool.append(row)
    row = body.apply(some_monoid(body, array.type), row, body.operand(array.type, sizes))
    return body.emit(
        array.type,
        array.sizes,
        "dynamic-update-slice",
        array,
        row,
        *replaced([zero] * array.rank, axis, counter),
    )


def next_state(body, state, counter):
    values = []
    for value in state:
        if value.rank and value.elements and body.chance(0.3):
            values.append(updated_row(body, value, counter))
        elif body.chance(0.3):  # Swapped, repeated or left as it was.
            values.append(
                body.random.choice([other for other in state + values if other.shape == value.shape])
            )
        else:
            values.append(value_shaped_as(body, value))
    return values


def loop_condition(c, state, limit_at):
    """The counter comes first. The loop may also end early on its data."""
    test = Computation(c.program)
    parameters = [test.parameter(value.type, value.sizes) for value in state]
    limit = (
        parameters[limit_at] if limit_at else c.random.randint(0, 3 if c.program.is_large or c.depth else 7)
    )
    verdict = test.compare("LT", parameters[0], limit)
    if c.chance(0.2):
        watched = test.convert(parameters[1], "pred")
        verdict = test.apply("and", verdict, reduced(test, watched, "or", range(watched.rank)))
    return test.finish([verdict], takes_tuple=True)


@rule(3)
def while_loop(c, x):
    if c.depth >= MAX_DEPTH:
        return None
    carried = some_arguments(c, x) + [c.operand(x.type, x.sizes)] * c.chance(0.5)
    body = open_body(c, [c.splat("s32", (), c.random.choice([0, 0, 0, 1, -1])), *carried])
    counter, *state = body.parameters
    limit_at = None
    if c.chance(0.4):
        limit_at = len(body.parameters)
        body.capture(c.apply("minimum", c.raw_input("s32", ()), 3 if c.program.is_large or c.depth else 7))
    grow_body(body)
    stride = c.random.choice([1, 1, 1, 1, 2, 3, 5])  # A long one overshoots the limit.
    results = [body.apply("add", counter, stride), *next_state(body, state, counter)]
    results += body.parameters[len(results) :]  # What the body captured is invariant.
    attributes = {"condition": loop_condition(c, results, limit_at), "body": body.finish(results, True, True)}
    final = c.emit_tuple(results, "while", c.pack(body.captured), **attributes)
    return c.subset(final[: 1 + len(state)], 0.8) or final[1:2]
