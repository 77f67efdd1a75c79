"""The `--scheduler` flag."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec

from oddsmith.cli.flags import bundle
from oddsmith.errors import OddsmithError
from oddsmith.io.files import Files
from oddsmith.io.tables import TableFile

_PATIENCE = 10  # seconds


@dataclass(frozen=True)
class Cluster:
    scheduler: str | None

    @contextmanager
    def holding(self, data: TableFile) -> Iterator[TableFile | Files]:
        """The data to fit. With a scheduler, its workers read it and keep it until the exit."""
        if self.scheduler is None:
            yield data
            return
        if not find_spec("distributed"):
            raise OddsmithError(
                '--scheduler needs the dask extra. In the project: pip install ".[dask]"'
            )
        from distributed import Client

        try:
            client = Client(self.scheduler, timeout=_PATIENCE)
        except (OSError, ValueError, TypeError) as error:
            raise OddsmithError(
                f"There is no Dask scheduler at {self.scheduler!r} ({error}). Give the address "
                "that it printed when it started, such as tcp://HOST:8786."
            ) from None
        with client:
            yield Files(data, are_read_by_workers=True)


cluster_flags = bundle(
    "workers",
    Cluster,
    {"--scheduler": {"metavar": "ADDRESS", "help": "Fit on this Dask cluster, a file to a task."}},
)
