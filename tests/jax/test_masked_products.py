"""Products skip what a mask hides, and the results are as if they had not."""

import itertools
import subprocess
from pathlib import Path

import fusee
import jax
import jax.numpy as jnp
import numpy as np
import pytest

QUERIES, KEYS = np.ogrid[:203, :277]
MASKS = {
    "causal": lambda q, k, given: q >= k,
    "reversed": lambda q, k, given: q < k,
    "window": lambda q, k, given: (q >= k) & (q - k < 40),
    "given": lambda q, k, given: given,
    "padding": lambda q, k, given: given[100] | (q < 0),
}
GIVEN = (KEYS < QUERIES) & ((KEYS // 24 + QUERIES // 12) % 3 > 0)  # Its first rows hide every key.


def attention(library, mask, order, q, k, v, given=None):
    seen = mask(library.arange(203)[:, None], library.arange(277), given)
    scores = library.einsum(f"hqd,hkd->{order}", q, k) * 0.125
    scores = library.where(seen if order == "hqk" else seen.T, scores, -1e30)
    weights = library.exp(scores - scores.max(order.index("k"), keepdims=True))
    return library.einsum(f"{order},hkd->hqd", weights / weights.sum(order.index("k"), keepdims=True), v)


def count_bounded(function, *arguments):
    command = [str(Path(fusee.__file__).parent / "bin/fusee"), "compile", "/dev/stdin", "--emit", "hlo"]
    return subprocess.check_output(command, input=function.lower(*arguments).as_text(), text=True).count(
        "-until("
    )


def inputs():
    rng = np.random.default_rng(0)
    return [rng.standard_normal((2, length, 48), np.float32) for length in (203, 277, 277)]


@pytest.mark.parametrize(("name", "order"), list(itertools.product(MASKS, ["hqk", "hkq"])))
def test_masked_attention(name, order):
    q, k, v = inputs()
    compiled = jax.jit(lambda *arrays: attention(jnp, MASKS[name], order, *arrays))
    assert count_bounded(compiled, q, k, v, GIVEN) == (1 if name == "reversed" else 2)
    # A hidden key may be anything, but zero times a hidden value that is not finite is NaN.
    for key, value in [(0, 0), (np.nan, 0), (0, np.inf), (0, np.nan)]:
        k[0, 270, 5], v[1, 260, 7] = key, value
        with np.errstate(invalid="ignore"):
            expected = attention(np, MASKS[name], order, q, k, v, GIVEN)
        np.testing.assert_allclose(compiled(q, k, v, GIVEN), expected, atol=1e-5)


def test_scores_that_are_wanted_elsewhere_are_whole():
    def both(library, q, k):
        scores = library.einsum("hqd,hkd->hqk", q, k)
        return library.tril(scores), scores

    q, k, _ = inputs()
    np.testing.assert_allclose(jax.jit(lambda q, k: both(jnp, q, k))(q, k), both(np, q, k), atol=1e-4)


def test_the_gradient():
    gradient = jax.jit(jax.grad(lambda arrays: attention(jnp, MASKS["causal"], "hqk", *arrays).sum()))
    q, k, v = inputs()
    assert count_bounded(gradient, (q, k, v)) == 2
    weights = attention(np, MASKS["causal"], "hqk", q, k, np.stack([np.eye(277)] * 2), None)
    sums = v.sum(2)[:, None]
    slopes = weights * (sums - (weights * sums).sum(2, keepdims=True)) * 0.125
    for actual, expected in zip(
        gradient((q, k, v)), [slopes @ k, slopes.mT @ q, weights.mT @ np.ones_like(q)], strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
