from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The optional folder of real scans beside the checkout. Their licences keep them out of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no real data beside the checkout")
    return folder
