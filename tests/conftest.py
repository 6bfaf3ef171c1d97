from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import staging
from helpers import SMALL, expression

settings.register_profile(
    "quick", max_examples=30, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STAGING_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Run a small study, without the seconds that drawing the report takes."""
    monkeypatch.setattr("staging.report.page.write_report", lambda run: None)
    numbers = iter(range(1000))

    def run(table=None, samples=None, **options):
        defaults = {"resplits": 3, "workers": 1, "accelerator": "cpu", "out": tmp_path / f"run{next(numbers)}"}
        return staging.train(table, samples, **defaults | options)

    return run


@pytest.fixture(scope="session")
def simulated_run(tmp_path_factory):
    """A whole default study of a small simulated download."""
    return staging.train(
        **SMALL, resplits=4, workers=1, leakage_demo=True, out=tmp_path_factory.mktemp("simulated") / "run"
    )


@pytest.fixture
def genes():
    return expression()


@pytest.fixture
def public_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder
