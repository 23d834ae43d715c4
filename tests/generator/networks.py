"""Chains of convolutions, with the ops between them that a layout must pass through."""

from . import control, elementwise, indexing, movement, reductions
from .computation import Computation, rule
from .contractions import convolution, is_affordable
from .values import replaced
from .windows import Window, window_text

TYPES = ["f32", "f16", "bf16"]
LABELS = ["bf01_oi01->bf01"] * 4 + ["b01f_01io->b01f", "bf01_io01->bf01", "0fb1_o01i->0fb1"]


def layer(c, x, labels, features=None):
    """A convolution that keeps the image's size, and by default its features too."""
    image, kernel, _ = labels.replace("->", "_").split("_")
    inputs = x.sizes[image.index("f")]
    features = features or inputs
    groups = inputs if features % inputs == 0 and c.chance(0.2) else 1
    windows = [Window(size, 1, size // 2, (size - 1) // 2) for size in c.random.choices([1, 2, 3], k=2)]
    sizes = {"o": features, "i": inputs // groups, "0": windows[0].size, "1": windows[1].size}
    return c.emit(
        x.type,
        replaced(x.sizes, image.index("f"), features),
        "convolution",
        x,
        c.operand(x.type, [sizes[label] for label in kernel]),
        window=window_text(windows),
        dim_labels=labels,
        feature_group_count=groups,
    )


def layers_in_a_loop(c, x, labels):
    if c.depth >= control.MAX_DEPTH:
        return None
    body = control.open_body(c, [c.splat("s32", (), 0), x])
    counter, state = body.parameters
    body.pool.append(layer(body, state, labels))
    body.grow(c.random.randint(0, 1))
    results = [body.apply("add", counter, 1), control.value_shaped_as(body, state), *body.parameters[2:]]
    test = Computation(c.program)
    parameters = [test.parameter(value.type, value.sizes) for value in results]
    condition = test.finish([test.compare("LT", parameters[0], 2)], takes_tuple=True)
    loop = {"condition": condition, "body": body.finish(results, True, True)}
    return c.emit_tuple(results, "while", c.pack(body.captured), **loop)[1]


def layer_in_a_branch(c, x, labels):
    if c.depth >= control.MAX_DEPTH:
        return None
    names, arguments = [], []
    for convolves in c.shuffled([True, c.chance(0.3)]):
        body = control.open_body(c, [x])
        result = layer(body, body.pool[0], labels) if convolves else body.pool[0]
        names.append(body.finish([result], takes_tuple=True))
        arguments.append(c.pack(body.captured))
    branches = {"true_computation": names[0], "false_computation": names[1]}
    return c.emit(x.type, x.sizes, "conditional", c.operand("pred", ()), *arguments, **branches)


def take(c, x):
    """As resizing to the nearest pixel does."""
    axis, count = c.random.randrange(x.rank), c.random.randint(1, 5)
    return c.emit(
        x.type,
        replaced(x.sizes, axis, count),
        "gather",
        x,
        c.raw_input("s32", (count, 1)),
        offset_dims=[at for at in range(x.rank) if at != axis],
        collapsed_slice_dims=[axis],
        start_index_map=[axis],
        index_vector_dim=1,
        slice_sizes=replaced(x.sizes, axis, 1),
    )


BETWEEN = [
    *[elementwise.binary, elementwise.select, elementwise.unary, convolution, take],
    *[movement.pad, movement.slice_, movement.concatenate, movement.reverse, movement.transpose],
    *[movement.reshape, movement.broadcast, indexing.dynamic_slice, indexing.dynamic_update_slice],
    *[reductions.pooling, reductions.select_and_scatter, reductions.reduce_then_broadcast],
    *[reductions.argmax, reductions.unusual_reducer, reductions.cumulative],
]


def is_image(c, x):
    return (
        x.rank == 4 and x.elements and x.type in TYPES and is_affordable(c, x, 9 * x.elements * max(x.sizes))
    )


@rule(1)
def network(c, x):
    if c.depth or c.program.elements < 300:
        return None
    labels = c.random.choice(LABELS)
    if not is_image(c, x):
        sizes = {"b": c.random.randint(1, 2), "f": c.random.choice([1, 3, 8, 16])}
        x = c.operand(
            c.random.choice(TYPES), [sizes.get(label, c.random.randint(2, 5)) for label in labels[:4]]
        )
    made = []
    for _ in range(c.random.randint(2, 3)):
        repeat = c.random.choice([None, None, None, layers_in_a_loop, layer_in_a_branch])
        x = repeat(c, x, labels) if repeat else layer(c, x, labels, c.random.choice([3, 8, 16, 17]))
        made.append(x)
        latest = x
        for between in c.random.choices(BETWEEN, k=c.random.randint(0, 3)):
            if values := between(c, latest):
                made += values if isinstance(values, list) else [values]
                latest = made[-1] if made[-1].elements and made[-1].rank else latest
                x = latest if is_image(c, latest) else x
    return made
