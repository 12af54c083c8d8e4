import copy
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from ppcore.errors import UserError
from ppcore.kernels import fast_kernels, tuning


@pytest.fixture
def block():
    paddle.seed(0)
    return nn.Sequential(nn.Conv2D(3, 8, 3), nn.BatchNorm2D(8), nn.ReLU(), nn.Conv2D(8, 4, 1))


@pytest.fixture
def x():
    return paddle.randn([2, 3, 9, 9])


def ran_on_kernels(output):
    return "_Recorded" in output.grad_fn.name()


def test_the_innermost_scope_decides_and_paddle_is_left_as_found(block, x):
    def functions():
        return nn.Conv2D.forward, vars(nn.BatchNorm2D).get("forward"), F.relu, paddle.Tensor.__mul__

    before = functions()
    with pytest.raises(KeyError), fast_kernels(block):
        with fast_kernels(block, enabled=False):
            assert not ran_on_kernels(block(x))
        with fast_kernels(block):
            twin = copy.deepcopy(block)
        assert ran_on_kernels(twin(x))
        with ThreadPoolExecutor() as other_thread:
            assert not ran_on_kernels(other_thread.submit(block, x).result())
        raise KeyError
    assert functions() == before
    assert not ran_on_kernels(twin(x))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("watched", range(3))
def test_hooks_see_their_own_layers_output(block, x, watched, training):
    seen = []
    block.train() if training else block.eval()
    block[watched].register_forward_post_hook(lambda layer, inputs, output: seen.append(output.numpy()))
    with paddle.set_grad_enabled(training):
        block(x)
        with fast_kernels(block):
            block(x)
    np.testing.assert_allclose(*seen, atol=1e-5)


def test_a_graph_saved_inside_the_scope_holds_paddles_operators(block, x, tmp_path):
    block.eval()
    with fast_kernels(block):
        paddle.jit.save(block, str(tmp_path / "net"), input_spec=[paddle.static.InputSpec([None, 3, 9, 9])])
    np.testing.assert_allclose(paddle.jit.load(str(tmp_path / "net"))(x).numpy(), block(x).numpy(), atol=1e-5)


def test_activations_are_freed_by_the_backward_pass(block, x):
    kept = []
    block[3].register_forward_pre_hook(lambda layer, inputs: kept.append(weakref.ref(inputs[0])))
    with fast_kernels(block):
        loss = block(x).sum()
        assert kept[0]() is not None
        loss.backward()
    assert kept[0]() is None


def test_misuse_of_the_backward_pass_is_an_error_not_a_wrong_gradient(block, x):
    with fast_kernels(block):
        loss = block(x).sum()
        with pytest.raises(UserError, match="fast_kernels: false"):
            loss.backward(retain_graph=True)
        x.scale_(2)
        with pytest.raises(Exception, match="changed in place"):
            loss.backward()


@pytest.mark.parametrize(
    ("variables", "processes", "threads"),
    [
        ({}, 1, tuning.usable_cores()),
        ({}, 999, 1),
        ({"OMP_NUM_THREADS": "1"}, 1, 1),
        ({"MKL_NUM_THREADS": "5"}, 1, 5),
    ],
)
def test_all_cores_are_used_unless_the_user_says_otherwise(variables, processes, threads):
    clean = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    script = f"from ppcore.kernels import tune_cpu; print(tune_cpu({processes}))"
    result = subprocess.run(
        [sys.executable, "-c", script], env=clean | variables, capture_output=True, check=True
    )
    assert int(result.stdout) == threads


def test_without_a_compiler_paddle_takes_over_with_a_warning():
    script = (
        "import paddle; from ppcore.kernels import fast_kernels; conv = paddle.nn.Conv2D(1, 1, 1)\n"
        "with fast_kernels(conv): print(conv(paddle.ones([1, 1, 2, 2])).shape)"
    )
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert "[1, 1, 2, 2]" in result.stdout
    assert "slower operators" in result.stderr


def test_if_a_kernel_of_the_backward_pass_does_not_compile_paddle_takes_over():
    script = """
import paddle
from ppcore.kernels import fast_kernels, native

def compile_forward_only(function, compile=native._callable_from_python):
    if "gradient" in function.__name__ or "backward" in function.__name__:
        raise TypeError("a newer Numba")
    return compile(function)

native._callable_from_python = compile_forward_only
block = paddle.nn.Sequential(paddle.nn.Conv2D(8, 8, 3, groups=8), paddle.nn.BatchNorm2D(8))
with fast_kernels(block):
    block(paddle.ones([1, 8, 9, 9])).sum().backward()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0 and "(a newer Numba), so Paddle's slower" in result.stderr, result.stderr


@pytest.mark.parametrize(
    ("cpu", "path"),
    [
        ("AuthenticAMD sse2 avx2 avx512f avx512cd avx512bw avx512dq avx512vl", "7"),
        ("AuthenticAMD sse2 avx2 avx512f", "5"),
        ("AuthenticAMD sse2 avx", None),
        ("GenuineIntel sse2 avx2", None),
    ],
)
def test_mkl_is_told_only_of_vector_units_that_an_amd_has(cpu, path):
    assert tuning.fastest_mkl_path(cpu) == path
