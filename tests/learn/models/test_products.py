"""The tiled matrix products against NumPy's, in float64."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from trundle.core.jit import kernel
from trundle.learn.models import products

linear, multiply = kernel(products.linear.py_func), kernel(products.multiply.py_func)
SHAPES = st.tuples(st.integers(1, 40), st.integers(1, 70), st.sampled_from([1, 2, 5, 16, 30, 64, 65, 70, 120, 192]))


def arrays(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def fenced(rows, columns):
    """A result that starts off a cache line, and the memory round it."""
    memory = np.full(rows * columns + 1002, 7, np.float32)
    return memory[501:-501].reshape(rows, columns), (memory[:501], memory[-501:])


@given(SHAPES, st.sampled_from([np.float32(0), products.NO_FLOOR]))
def test_a_layer(shape, floor):
    rows, depth, columns = shape
    inputs, matrix, bias = arrays((rows, depth), (columns, depth), columns)
    out, fences = fenced(rows, columns)
    linear(inputs, matrix, bias, floor, out)
    np.testing.assert_allclose(out, np.maximum(inputs.astype(float) @ matrix.T + bias, floor), atol=1e-4)
    assert (np.array(fences) == 7).all()


@given(SHAPES, st.sampled_from("CF"))
def test_a_product(shape, order):
    rows, depth, columns = shape
    left, right = arrays((rows, depth), (depth, columns))
    out, fences = fenced(rows, columns)
    multiply(np.asarray(left, order=order), right, out)
    np.testing.assert_allclose(out, left.astype(float) @ right, atol=1e-4)
    assert (np.array(fences) == 7).all()


def test_relu_does_not_hide_a_nan():
    inputs, matrix, bias, out = arrays((8, 4), (64, 4), 64, (8, 64))
    inputs[3, 0] = np.nan
    linear(inputs, matrix, bias, np.float32(0), out)
    assert np.isnan(out).all(axis=1).tolist() == [row == 3 for row in range(8)]
