"""What a model remembers of being shrunk or recalibrated."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Adjustment:
    kind: Literal["shrunk", "recalibrated"]
    slope: float  # what multiplied the coefficients
    size: float  # the new observations; or the bootstrap samples, which are 0 for a given factor

    def describe(self) -> str:
        """A sentence for the summary."""
        how = f"Recalibrated to {self.size:,.0f} new observations"
        if self.kind == "shrunk":
            how = f"Shrunk, by {self.size:,.0f} bootstrap samples" if self.size else "Shrunk"
        slopes = f"the slopes were multiplied by {self.slope:.3f}, and " * (self.slope != 1)
        return f"{how}: {slopes}the intercept was estimated again."
