import pytest

from tests import layouts


@pytest.fixture(scope="session")
def city(tmp_path_factory):
    """Shared, so never changed."""
    return layouts.cityscapes(tmp_path_factory.mktemp("cityscapes"))


@pytest.fixture(scope="session")
def adverse(tmp_path_factory):
    return layouts.acdc(tmp_path_factory.mktemp("acdc"))
