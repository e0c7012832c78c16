import pytest

from textnn.runtime import native


@pytest.fixture(params=native.kernels.simd_paths() if native.kernels else [])
def simd_path(request):
    """Runs a test on each path that this processor has."""
    before = native.kernels.simd_path()
    native.kernels.choose_simd_path(request.param)
    yield request.param
    native.kernels.choose_simd_path(before)
