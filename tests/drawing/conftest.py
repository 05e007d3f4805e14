import pytest

from collatelab import show
from collatelab.learn.drawing import dispatch


@pytest.fixture
def views(monkeypatch):
    """Call `show`, and return what it would have displayed."""

    def collect(*args, **kwargs):
        published = []
        monkeypatch.setattr(dispatch, "publish", published.append)
        assert show(*args, **kwargs) is None
        return published

    return collect


@pytest.fixture
def text(views):
    """All the plain text of a call to `show`, with each run of spaces as one."""

    def collect(*args, **kwargs):
        lines = "\n".join(view.text for view in views(*args, **kwargs)).splitlines()
        return "\n".join(" ".join(line.split()) for line in lines)

    return collect
