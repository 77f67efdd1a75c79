"""Long computations say what they are doing; whoever called them decides how to show it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report_progress(activity: str, fraction_done: float | None = None) -> None:
    """Tell the listener, if there is one. Call this from the thread that started the work."""
    listener = _listener.get()
    if listener is not None:
        listener(activity, fraction_done)


def is_listening() -> bool:
    return _listener.get() is not None


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def quietly() -> Iterator[None]:
    """Keep the progress of inner fits from replacing that of the job they belong to."""
    with listening(lambda activity, fraction_done: None):
        yield
