"""The programs that gpu.py times, as HLO text. At full size their arrays far exceed a GPU's cache."""

from collections.abc import Iterator
from typing import NamedTuple

HELPERS = """
add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
max { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }
less { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = pred[] compare(a, b), direction=LT }
"""


class Workload(NamedTuple):
    name: str
    text: str
    is_memory_bound: bool  # Its floor is the time to read each parameter and write each result once.


def workload(name: str, body: str, is_memory_bound: bool = True, helpers: str = "") -> Workload:
    entry = f"ENTRY main {{\nzero = f32[] constant(0)\n{body}\n}}\n"
    return Workload(name, f"HloModule {name}\n{HELPERS}{helpers}\n{entry}", is_memory_bound)


def row_mean(name: str, operand: str, rows: int, columns: int) -> str:
    """Defines `name` as the mean of each row, spread over the row."""
    return f"""
        {name}_sum = f32[{rows}] reduce({operand}, zero), dimensions={{1}}, to_apply=add
        {name}_share = f32[] constant({1 / columns})
        {name}_shares = f32[{rows}] broadcast({name}_share), dimensions={{}}
        {name}_mean = f32[{rows}] multiply({name}_sum, {name}_shares)
        {name} = f32[{rows},{columns}] broadcast({name}_mean), dimensions={{0}}"""


def loops_and_transposes(rows: int, columns: int) -> Iterator[Workload]:
    shape = f"[{rows},{columns}]"
    yield workload("copy", f"ROOT x = f32{shape} parameter(0)")
    for kind in ("f32", "bf16"):
        array = kind + shape
        yield workload(
            f"elementwise_{kind}",
            f"""x = {array} parameter(0)  bias = {kind}[{columns}] parameter(1)
            biases = {array} broadcast(bias), dimensions={{1}}
            shifted = {array} add(x, biases)
            gate = {array} tanh(shifted)
            ROOT y = {array} multiply(x, gate)""",
        )
        yield workload(
            f"transpose_{kind}",
            f"x = {array} parameter(0)  ROOT y = {kind}[{columns},{rows}] transpose(x), dimensions={{1,0}}",
        )
    yield workload(
        "transpose_beside_sum",
        f"""x = f32{shape} parameter(0)
        turned = f32[{columns},{rows}] transpose(x), dimensions={{1,0}}
        sums = f32[{rows}] reduce(x, zero), dimensions={{1}}, to_apply=add
        ROOT both = (f32[{columns},{rows}], f32[{rows}]) tuple(turned, sums)""",
    )


def reductions(elements: int, columns: int) -> Iterator[Workload]:
    for name, width, axis in [
        ("row_sums", columns, 1),
        ("short_row_sums", 32, 1),
        ("long_row_sums", elements // 4, 1),
        ("column_sums", columns, 0),
        ("narrow_column_sums", 32, 0),
    ]:
        sizes = [elements // width, width]
        yield workload(
            name,
            f"""x = f32{sizes} parameter(0)
            ROOT y = f32[{sizes[1 - axis]}] reduce(x, zero), dimensions={{{axis}}}, to_apply=add""",
        )


def staged(rows: int, columns: int) -> Iterator[Workload]:
    array = f"f32[{rows},{columns}]"
    yield workload(
        "softmax",
        f"""x = {array} parameter(0)  lowest = f32[] constant(-inf)
        peak = f32[{rows}] reduce(x, lowest), dimensions={{1}}, to_apply=max
        peaks = {array} broadcast(peak), dimensions={{0}}
        shifted = {array} subtract(x, peaks)
        weights = {array} exponential(shifted)
        total = f32[{rows}] reduce(weights, zero), dimensions={{1}}, to_apply=add
        totals = {array} broadcast(total), dimensions={{0}}
        ROOT y = {array} divide(weights, totals)""",
    )
    normalise = f"""x = {array} parameter(0)  gain = f32[{columns}] parameter(1)
        gains = {array} broadcast(gain), dimensions={{1}} {row_mean("mean", "x", rows, columns)}
        centred = {array} subtract(x, mean)
        squares = {array} multiply(centred, centred) {row_mean("variance", "squares", rows, columns)}
        scale = f32[{rows}] rsqrt(variance_mean)
        scales = {array} broadcast(scale), dimensions={{0}}
        normal = {array} multiply(centred, scales)"""
    yield workload("layer_norm", f"{normalise}\nROOT y = {array} multiply(normal, gains)")
    yield workload(
        "layer_norm_gradient",
        f"""{normalise}
        dy = {array} parameter(2)
        dnormal = {array} multiply(dy, gains) {row_mean("drift", "dnormal", rows, columns)}
        products = {array} multiply(dnormal, normal) {row_mean("slope", "products", rows, columns)}
        along = {array} multiply(normal, slope)
        level = {array} subtract(dnormal, drift)
        across = {array} subtract(level, along)
        dx = {array} multiply(across, scales)
        terms = {array} multiply(dy, normal)
        dgain = f32[{columns}] reduce(terms, zero), dimensions={{0}}, to_apply=add
        ROOT both = ({array}, f32[{columns}]) tuple(dx, dgain)""",
    )
    yield workload(
        "row_scan",
        f"""x = {array} parameter(0)
        ROOT y = {array} reduce-window(x, zero), window={{size=1x{columns} pad=0_0x{columns - 1}_0}},
            to_apply=add""",
    )


def irregular(count: int, columns: int) -> Iterator[Workload]:
    for name, bins in [("scatter_few_bins", 16), ("scatter_many_bins", count // 4)]:
        yield workload(
            name,
            f"""x = f32[{count}] parameter(0)  place = f32[{count},1] parameter(1)
            limit = f32[] constant({bins})
            limits = f32[{count},1] broadcast(limit), dimensions={{}}
            positive = f32[{count},1] abs(place)
            scaled = f32[{count},1] multiply(positive, limits)
            bin = s32[{count},1] convert(scaled)
            zeros = f32[{bins}] broadcast(zero), dimensions={{}}
            ROOT y = f32[{bins}] scatter(zeros, bin, x), update_window_dims={{}}, inserted_window_dims={{0}},
                scatter_dims_to_operand_dims={{0}}, index_vector_dim=1, to_apply=add""",
            is_memory_bound=False,
        )
    for name, sizes in [("sort_rows", [count // columns, columns]), ("sort_one_row", [1, count])]:
        body = f"x = f32{sizes} parameter(0)  ROOT y = f32{sizes} sort(x), dimensions={{1}}, to_apply=less"
        yield workload(name, body, is_memory_bound=False)


def contractions(side: int, batch: int, channels: int) -> Iterator[Workload]:
    exact = ", operand_precision={highest,highest}"
    for name, kind, precision in [("f32", "f32", exact), ("tf32", "f32", ""), ("bf16", "bf16", "")]:
        square, images = f"{kind}[{side},{side}]", f"{kind}[{batch},28,28,{channels}]"
        yield workload(
            f"dot_{name}",
            f"""x = {square} parameter(0)  y = {square} parameter(1)
            ROOT z = {square} dot(x, y), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}{precision}""",
            is_memory_bound=False,
        )
        yield workload(
            f"convolution_{name}",
            f"""x = {images} parameter(0)  filters = {kind}[3,3,{channels},{channels}] parameter(1)
            ROOT y = {images} convolution(x, filters), window={{size=3x3 pad=1_1x1_1}},
                dim_labels=b01f_01io->b01f{precision}""",
            is_memory_bound=False,
        )


def attention(heads: int, tokens: int) -> Iterator[Workload]:
    square, row = f"[{heads},{tokens},{tokens}]", f"[{heads},{tokens}]"
    batched = "lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}"
    for name, kind in [("tf32", "f32"), ("bf16", "bf16")]:
        thin = f"{kind}[{heads},{tokens},64]"
        yield workload(
            f"attention_{name}",
            f"""q = {thin} parameter(0)  k = {thin} parameter(1)  v = {thin} parameter(2)
            products = f32{square} dot(q, k), {batched}, rhs_contracting_dims={{2}}
            scale = f32[] constant(0.125)  scales = f32{square} broadcast(scale), dimensions={{}}
            scores = f32{square} multiply(products, scales)
            lowest = f32[] constant(-inf)
            peak = f32{row} reduce(scores, lowest), dimensions={{2}}, to_apply=max
            peaks = f32{square} broadcast(peak), dimensions={{0,1}}
            shifted = f32{square} subtract(scores, peaks)
            weights = f32{square} exponential(shifted)
            total = f32{row} reduce(weights, zero), dimensions={{2}}, to_apply=add
            totals = f32{square} broadcast(total), dimensions={{0,1}}
            shares = f32{square} divide(weights, totals)
            narrow = {kind}{square} convert(shares)
            ROOT y = {thin} dot(narrow, v), {batched}, rhs_contracting_dims={{1}}""",
            is_memory_bound=False,
        )


def small_steps(turns: int, links: int) -> Iterator[Workload]:
    state = "(s32[], f32[256])"
    loop = f"""
        goes_on {{ state = {state} parameter(0)  turn = s32[] get-tuple-element(state), index=0
            turns = s32[] constant({turns})  ROOT more = pred[] compare(turn, turns), direction=LT }}
        step {{ state = {state} parameter(0)  turn = s32[] get-tuple-element(state), index=0
            one = s32[] constant(1)  next = s32[] add(turn, one)
            x = f32[256] get-tuple-element(state), index=1
            mirrored = f32[256] reverse(x), dimensions={{0}}
            wave = f32[256] cosine(mirrored)
            ROOT after = {state} tuple(next, wave) }}"""
    yield workload(
        "small_loop",
        f"""x = f32[256] parameter(0)  first = s32[] constant(0)  start = {state} tuple(first, x)
        end = {state} while(start), condition=goes_on, body=step
        ROOT y = f32[256] get-tuple-element(end), index=1""",
        is_memory_bound=False,
        helpers=loop,
    )
    # Each link needs all of the one before, along the other axis.
    chain = "".join(
        f"""
        peak{at} = f32[128] reduce(x{at}, zero), dimensions={{{at % 2}}}, to_apply=max
        peaks{at} = f32[128,128] broadcast(peak{at}), dimensions={{{at % 2}}}
        shifted{at} = f32[128,128] subtract(x{at}, peaks{at})
        x{at + 1} = f32[128,128] cosine(shifted{at})"""
        for at in range(links)
    )
    body = f"x0 = f32[128,128] parameter(0) {chain}\nROOT y = f32[128,128] negate(x{links})"
    yield workload("small_kernel_chain", body, is_memory_bound=False)


def workloads(small: bool) -> list[Workload]:
    """The first is a plain copy. Small ones are for the simulator."""
    rows, columns = (256, 256) if small else (16384, 4096)
    return [
        *loops_and_transposes(rows, columns),
        *reductions(rows * columns, columns),
        *staged(rows, columns),
        *irregular(rows * columns // 16, columns),
        *(contractions(96, 2, 8) if small else contractions(4096, 64, 128)),
        *(attention(2, 64) if small else attention(8, 8192)),
        *(small_steps(20, 4) if small else small_steps(1000, 32)),
    ]
