import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from modules.layers import dropout, maxout
from tests.support import Command

settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs CUDA"))


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """An empty working folder, one thread, and no download from anywhere but a test's own server."""
    environment = dict(os.environ)
    monkeypatch.chdir(tmp_path)
    os.environ.update(APP_DATA_MIRROR=(tmp_path / "no-mirror").as_uri(), OMP_NUM_THREADS="1")
    os.environ["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.use_deterministic_algorithms(False)
    os.environ.clear()
    os.environ.update(environment)


@pytest.fixture
def kernels_at_any_size(monkeypatch):
    for module in dropout, maxout:
        monkeypatch.setattr(module, "SMALL", 0)


@pytest.fixture
def app(capsys):
    return Command(capsys)
