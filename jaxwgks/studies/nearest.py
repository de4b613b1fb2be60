"""The 1-nearest-neighbour rule at many edge lengths at once, on one draw of the noise.

A test point is z + λ·u and a training point w + λ·v, for centres u and v. With g = u - v, their squared
distance is |z|² + (|w|² - 2·z·w - 2λ·w·g) + (2λ·z·g + λ²·|g|²). Only z·w costs d operations a pair, and it
holds no λ; so each further λ costs one addition and one comparison a pair, whatever the dimension.
"""

from jaxwgks.base.lazy import Array, jnp, lax

_BLOCK = 20  # This many training rows are unrolled in one step; more would only lengthen compilation.


def _least(products: Array, offsets: Array, best: Array) -> Array:
    """Returns the (L, m) minimum over i of `best` and products[i] + offsets[i].

    The loop is unrolled, because XLA on a CPU would write out the (block, L, m) operand of a reduction. A select
    is one instruction, where `minimum` also has to pass on NaN.
    """
    for product, offset in zip(products, offsets, strict=True):
        score = product[None, :] + offset[:, None]
        best = lax.select(score < best, score, best)
    return best


def nearest_class(train: Array, test: Array, centers: Array, own: Array, lams: Array) -> Array:
    """Returns the (L, m) class of the training point nearest to each test point, at each of L edge lengths.

    Class c trains on train[c] + λ·centers[c], with `train` of shape (k, n, d) and `centers` (k, d). The test
    points are test + λ·centers[own], with `test` of shape (m, d). A tie goes to the lower class.
    Use float64: in few dimensions the squared distance to a neighbour is below the rounding of float32.
    """
    k, n, d = train.shape
    block = min(n, _BLOCK)
    train = jnp.pad(train, ((0, 0), (0, -n % block), (0, 0)), mode="edge")  # A copy changes no minimum.
    across = -2 * test.T
    far = jnp.full((len(lams), len(test)), jnp.inf, test.dtype)

    def one_class(c: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        gap = centers[own] - centers[c]
        rows = train[c]
        along = jnp.matmul(rows, gap, precision="highest")
        offsets = (rows * rows).sum(1)[:, None] - 2 * along[:, None] * lams

        def one_block(best: Array, part: tuple[Array, Array]) -> tuple[Array, None]:
            return _least(jnp.matmul(part[0], across, precision="highest"), part[1], best), None

        parts = rows.reshape(-1, block, d), offsets.reshape(-1, block, len(lams))
        score = lax.scan(one_block, far, parts)[0]
        lam = lams[:, None]
        score += lam * (lam * (gap * gap).sum() - jnp.matmul(gap, across, precision="highest"))
        closer = score < state[0]
        return jnp.where(closer, score, state[0]), jnp.where(closer, c.astype(jnp.int32), state[1])

    return lax.fori_loop(0, k, one_class, (far, jnp.zeros(far.shape, jnp.int32)))[1]
