import os

import pytest
from support import need_gpu

# JAX would otherwise take most of the GPU's memory, which the other libraries share here.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        need_gpu()
    return request.param
