import pytest

from kgml.classifiers.wbdf.training import ensembling


@pytest.fixture(autouse=True, scope="module")
def one_net(request):
    """A small table's three nets take three times as long, and test_lenders.py tests them."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.name != "test_lenders.py":
            patch.setattr(ensembling, "_NETS", 1)
        yield
