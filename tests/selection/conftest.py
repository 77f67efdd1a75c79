import pytest

from oddsmith.selection import exact


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    """Which tests ran earlier, and how slow the machine is, must not decide what runs here."""
    monkeypatch.setattr(exact, "_loaded_kernel", lambda: None)
    monkeypatch.setattr(exact, "_SECONDS_BEFORE_LOADING", 1e3)


@pytest.fixture
def compiled(monkeypatch, uncompiled):
    from oddsmith.selection.compiled import advance

    monkeypatch.setattr(exact, "_loaded_kernel", lambda: advance)
