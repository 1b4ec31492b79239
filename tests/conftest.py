import locale
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def same_locale():
    """Some compiled libraries leave the process in the C locale, where later tests would read files as ASCII."""
    before = locale.setlocale(locale.LC_CTYPE)
    yield
    locale.setlocale(locale.LC_CTYPE, before)


@pytest.fixture(scope="session")
def real_data():
    """The optional folder of real scans beside the checkout. Their licences keep them out of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no real data beside the checkout")
    return folder
