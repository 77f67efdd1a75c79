"""What a model remembers of the search that chose it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Selected:
    criterion: str

    def describe(self) -> str:
        """One or two sentences for the summary."""
        return f"The terms were chosen by {self.criterion.upper()}, so the p-values are optimistic."
