import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).parent.parent / "samples"


@pytest.fixture(scope="session")
def public_data():
    """Find a public data set by name under $ZCODE_DATA, or skip the test."""

    def find(name):
        folder = Path(os.environ.get("ZCODE_DATA", "")) / name
        if "ZCODE_DATA" not in os.environ or not folder.is_dir():
            pytest.skip(f"set ZCODE_DATA to a folder that holds the public data set {name}")
        return folder.resolve()

    return find


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run the command line in an empty folder and check its exit code."""
    from zcode.cli import main

    monkeypatch.chdir(tmp_path)

    def invoke(*args, exits=0, stdin=None):
        result = CliRunner().invoke(main, [str(arg) for arg in args], input=stdin, catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result

    return invoke
