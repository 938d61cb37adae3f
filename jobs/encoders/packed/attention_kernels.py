"""Triton kernels for self-attention with dropout on packed sequences. They follow FlashAttention's method.

`QKV` is `[tokens, 3, heads, size]`. Each program takes one tile of one head of one sequence. `SALTS` is
`[2, heads, tokens]`, for queries and then keys, and a weight is dropped as `dropout.salts` describes.
Scores are in base 2. No gradient is added atomically, so the same inputs give the same bits.
"""

import triton
import triton.language as tl

_LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _place(BOUNDS: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """This program's head, its sequence's first token, and that sequence's length."""
    start = tl.load(BOUNDS + tl.program_id(2))
    return tl.program_id(1), start.to(tl.int64), tl.load(BOUNDS + tl.program_id(2) + 1) - start


@triton.jit
def _read(
    base: tl.tensor, rows: tl.tensor, length: tl.tensor, STRIDE: tl.constexpr, SIZE: tl.constexpr
) -> tl.tensor:
    return tl.load(base + rows[:, None] * STRIDE + tl.arange(0, SIZE), rows[:, None] < length, 0.0)


@triton.jit
def _write(
    base: tl.tensor,
    rows: tl.tensor,
    length: tl.tensor,
    tile: tl.tensor,
    STRIDE: tl.constexpr,
    SIZE: tl.constexpr,
) -> None:
    tl.store(base + rows[:, None] * STRIDE + tl.arange(0, SIZE), tile, rows[:, None] < length)


@triton.jit(do_not_specialize=["tokens"])
def forward(
    QKV: tl.tensor, OUT: tl.tensor, LOG_TOTALS: tl.tensor, BOUNDS: tl.tensor, SALTS: tl.tensor,
    tokens: tl.tensor,
    HEADS: tl.constexpr, SIZE: tl.constexpr, LEAST: tl.constexpr, KEEP: tl.constexpr, TILE: tl.constexpr,
    STEP: tl.constexpr,
) -> None:  # fmt: skip
    WIDTH: tl.constexpr = HEADS * SIZE
    head, start, length = _place(BOUNDS)
    if tl.program_id(0) * TILE >= length:
        return
    QKV += start * 3 * WIDTH + head * SIZE
    line = head * tokens + start
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    query = _read(QKV, rows, length, 3 * WIDTH, SIZE)
    salt = tl.load(SALTS + line + rows, rows < length, 1)
    highest = tl.full([TILE], float("-inf"), tl.float32)
    total = tl.zeros([TILE], tl.float32)
    mixed = tl.zeros([TILE, SIZE], tl.float32)
    for first in range(0, length, STEP):
        others = first + tl.arange(0, STEP)
        key = _read(QKV + WIDTH, others, length, 3 * WIDTH, SIZE)
        value = _read(QKV + 2 * WIDTH, others, length, 3 * WIDTH, SIZE)
        other_salt = tl.load(SALTS + HEADS * tokens + line + others, others < length, 1)
        beyond = tl.where(others < length, 0.0, float("-inf"))
        scores = tl.dot(query, key.T) * (_LOG2_E * SIZE**-0.5) + beyond[None, :]
        higher = tl.maximum(highest, tl.max(scores, 1))
        weights = tl.exp2(scores - higher[:, None])
        shrink = tl.exp2(highest - higher)
        total = total * shrink + tl.sum(weights, 1)
        weights = tl.where(salt[:, None] * other_salt[None, :] >= LEAST, weights, 0.0)
        mixed = tl.dot(weights.to(value.dtype), value, mixed * shrink[:, None])
        highest = higher
    _write(OUT + start * WIDTH + head * SIZE, rows, length, mixed / (total * KEEP)[:, None], WIDTH, SIZE)
    tl.store(LOG_TOTALS + line + rows, highest + tl.log2(total), rows < length)


@triton.jit(do_not_specialize=["tokens"])
def query_gradients(
    QKV: tl.tensor, OUT: tl.tensor, LOG_TOTALS: tl.tensor, D_OUT: tl.tensor, D_QKV: tl.tensor,
    MEANS: tl.tensor, BOUNDS: tl.tensor, SALTS: tl.tensor, tokens: tl.tensor,
    HEADS: tl.constexpr, SIZE: tl.constexpr, LEAST: tl.constexpr, KEEP: tl.constexpr, TILE: tl.constexpr,
    STEP: tl.constexpr,
) -> None:  # fmt: skip
    """It also fills `MEANS`: for each query, the weighted mean of its weights' gradients, times `KEEP`."""
    WIDTH: tl.constexpr = HEADS * SIZE
    head, start, length = _place(BOUNDS)
    if tl.program_id(0) * TILE >= length:
        return
    wide, narrow, line = start * 3 * WIDTH + head * SIZE, start * WIDTH + head * SIZE, head * tokens + start
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    query = _read(QKV + wide, rows, length, 3 * WIDTH, SIZE)
    d_out = _read(D_OUT + narrow, rows, length, WIDTH, SIZE)
    mean = tl.sum(_read(OUT + narrow, rows, length, WIDTH, SIZE).to(tl.float32) * d_out, 1) * KEEP
    tl.store(MEANS + line + rows, mean, rows < length)
    log_total = tl.load(LOG_TOTALS + line + rows, rows < length, 0.0)
    salt = tl.load(SALTS + line + rows, rows < length, 1)
    d_query = tl.zeros([TILE, SIZE], tl.float32)
    for first in range(0, length, STEP):
        others = first + tl.arange(0, STEP)
        key = _read(QKV + wide + WIDTH, others, length, 3 * WIDTH, SIZE)
        value = _read(QKV + wide + 2 * WIDTH, others, length, 3 * WIDTH, SIZE)
        other_salt = tl.load(SALTS + HEADS * tokens + line + others, others < length, 1)
        weights = tl.exp2(tl.dot(query, key.T) * (_LOG2_E * SIZE**-0.5) - log_total[:, None])
        d_weights = tl.where(salt[:, None] * other_salt[None, :] >= LEAST, tl.dot(d_out, value.T), 0.0)
        d_scores = tl.where(others[None, :] < length, weights * (d_weights - mean[:, None]), 0.0)
        d_query = tl.dot(d_scores.to(key.dtype), key, d_query)
    _write(D_QKV + wide, rows, length, d_query * (SIZE**-0.5 / KEEP), 3 * WIDTH, SIZE)


@triton.jit(do_not_specialize=["tokens"])
def key_and_value_gradients(
    QKV: tl.tensor, LOG_TOTALS: tl.tensor, D_OUT: tl.tensor, D_QKV: tl.tensor, MEANS: tl.tensor,
    BOUNDS: tl.tensor, SALTS: tl.tensor, tokens: tl.tensor,
    HEADS: tl.constexpr, SIZE: tl.constexpr, LEAST: tl.constexpr, KEEP: tl.constexpr, TILE: tl.constexpr,
    STEP: tl.constexpr,
) -> None:  # fmt: skip
    """Here rows are keys, and the others are queries."""
    WIDTH: tl.constexpr = HEADS * SIZE
    head, start, length = _place(BOUNDS)
    if tl.program_id(0) * TILE >= length:
        return
    wide, narrow, line = start * 3 * WIDTH + head * SIZE, start * WIDTH + head * SIZE, head * tokens + start
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    key = _read(QKV + wide + WIDTH, rows, length, 3 * WIDTH, SIZE)
    value = _read(QKV + wide + 2 * WIDTH, rows, length, 3 * WIDTH, SIZE)
    salt = tl.load(SALTS + HEADS * tokens + line + rows, rows < length, 1)
    d_key = tl.zeros([TILE, SIZE], tl.float32)
    d_value = tl.zeros([TILE, SIZE], tl.float32)
    for first in range(0, length, STEP):
        others = first + tl.arange(0, STEP)
        query = _read(QKV + wide, others, length, 3 * WIDTH, SIZE)
        d_out = _read(D_OUT + narrow, others, length, WIDTH, SIZE)
        log_total = tl.load(LOG_TOTALS + line + others, others < length, float("inf"))
        mean = tl.load(MEANS + line + others, others < length, 0.0)
        kept = salt[:, None] * tl.load(SALTS + line + others, others < length, 1)[None, :] >= LEAST
        weights = tl.exp2(tl.dot(key, query.T) * (_LOG2_E * SIZE**-0.5) - log_total[None, :])
        d_value = tl.dot(tl.where(kept, weights, 0.0).to(d_out.dtype), d_out, d_value)
        d_scores = weights * (tl.where(kept, tl.dot(value, d_out.T), 0.0) - mean[None, :])
        d_key = tl.dot(d_scores.to(query.dtype), query, d_key)
    _write(D_QKV + wide + WIDTH, rows, length, d_key * (SIZE**-0.5 / KEEP), 3 * WIDTH, SIZE)
    _write(D_QKV + wide + 2 * WIDTH, rows, length, d_value * (1 / KEEP), 3 * WIDTH, SIZE)
