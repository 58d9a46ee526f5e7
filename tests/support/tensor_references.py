"""The two tensor stages written plainly, from their definitions, and seeded inputs for them."""

import numpy as np
from ml_dtypes import bfloat16

from kenflow import GdnLayer


def jet_inputs(seed, rows, atoms, width):
    random = np.random.default_rng(seed)
    return 2 * random.normal(size=(rows, atoms)), random.normal(size=(rows, atoms, width))


def closed_form_jets(logits, decoded, inv_tau, out=(None, None, None)):
    gates = np.exp(inv_tau * (logits - logits.max(1, keepdims=True)))
    gates /= gates.sum(1, keepdims=True)
    value = np.einsum("nk,nkp->np", gates, decoded, out=out[0])
    spread = decoded - value[:, None]
    of_a = gates[:, :, None] * (np.eye(logits.shape[1]) - gates[:, None, :]) * inv_tau**2
    of_b = gates[:, :, None] * gates[:, None, :] * inv_tau**2
    second = np.multiply(of_a[..., None], spread[:, :, None], out=out[2])
    second -= of_b[..., None] * spread[:, None, :]
    return value, np.multiply(inv_tau * gates[..., None], spread, out=out[1]), second


class Dual:
    """Forward-mode automatic differentiation. Nested once, it gives second derivatives."""

    def __init__(self, value, slope):
        self.value, self.slope = value, slope

    def __add__(self, other):
        return Dual(self.value + other.value, self.slope + other.slope)

    def __mul__(self, other):
        if not isinstance(other, Dual):
            return Dual(self.value * other, self.slope * other)
        return Dual(self.value * other.value, self.slope * other.value + self.value * other.slope)


def _exp(x):
    if not isinstance(x, Dual):
        return np.exp(x)
    return Dual(power := _exp(x.value), power * x.slope)


def _inverse(x):
    if not isinstance(x, Dual):
        return 1 / x
    return Dual(inverse := _inverse(x.value), inverse * inverse * x.slope * -1)


def differentiated_jets(logits, decoded, inv_tau):
    """Knows only the reconstruction, and no formula for its derivatives. Axes: n, a, b, c."""
    rows, atoms, width = decoded.shape
    logits, unit = logits - logits.max(1, keepdims=True), np.eye(atoms)
    total = weighted = Dual(Dual(0, 0), Dual(0, 0))
    for k in range(atoms):
        along_a, along_b = unit[k].reshape(1, -1, 1, 1), unit[k].reshape(1, 1, -1, 1)
        logit = Dual(Dual(logits[:, k].reshape(-1, 1, 1, 1), along_a), Dual(along_b, 0))
        share = _exp(logit * inv_tau)
        total, weighted = total + share, weighted + share * decoded[:, k].reshape(rows, 1, 1, width)
    result = weighted * _inverse(total)
    return result.value.value[:, 0, 0], result.value.slope[:, :, 0], result.slope.slope


def random_bf16(random, *shape, scale=1.0):
    return (scale * random.standard_normal(shape, np.float32)).astype(bfloat16)


def random_layer(random, key_heads, value_heads, key_dim, value_dim):
    conv_dim = 2 * key_heads * key_dim + value_heads * value_dim
    return GdnLayer(
        random_bf16(random, conv_dim, 4, scale=0.5),
        np.log(random.uniform(0.02, 1, value_heads)).astype(np.float32),
        random.normal(size=value_heads).astype(np.float32),
        key_heads=key_heads,
        value_heads=value_heads,
        key_dim=key_dim,
        value_dim=value_dim,
    )


def random_tokens(random, layer, *leading):
    """x, a and b."""
    widths = (layer.conv_dim, layer.value_heads, layer.value_heads)
    return [random_bf16(random, *leading, width) for width in widths]


class PlainSequence:
    """One sequence in one layer, a token at a time, in float64."""

    def __init__(self, layer):
        self.layer = layer
        self.state = np.zeros((layer.value_heads, layer.key_dim, layer.value_dim))
        self.window = np.zeros((layer.conv_dim, 4))

    def run(self, x, a, b, accepted):
        """Every draft's output. Only the accepted drafts stay."""
        state, window, outputs = self.state, self.window, []
        for draft, token in enumerate(zip(x, a, b, strict=True)):
            state, window, output = self._step(state, window, *(t.astype(float) for t in token))
            outputs.append(output)
            if draft < accepted:
                self.state, self.window = state, window
        return np.array(outputs)

    def _step(self, state, window, x, a, b):
        layer, keys = self.layer, self.layer.key_heads * self.layer.key_dim
        window = np.column_stack([window[:, 1:], x])
        y = (window * layer.conv_weight).sum(1)
        y = y * _sigmoid(y)
        q, k = y[: 2 * keys].reshape(2, layer.key_heads, layer.key_dim)
        group = layer.value_heads // layer.key_heads
        q, k = ((t / np.sqrt((t**2).sum(1, keepdims=True) + 1e-6)).repeat(group, 0) for t in (q, k))
        v = y[2 * keys :].reshape(layer.value_heads, layer.value_dim)
        g = np.exp(-np.exp(layer.A_log.astype(float)) * np.logaddexp(0, a + layer.dt_bias))
        g = g.clip(1e-6, 1 - 1e-6)[:, None]
        u = _sigmoid(b)[:, None] * (v - g * np.einsum("hkv,hk->hv", state, k))
        state = g[..., None] * state + k[:, :, None] * u[:, None, :]
        return state, window, np.einsum("hkv,hk->hv", state, q) / np.sqrt(layer.key_dim)


def _sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))
