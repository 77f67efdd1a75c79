"""A table of results that says, when it is shown, which class is modelled."""

from html import escape

import pandas as pd


class LabelledTable(pd.DataFrame):
    """A data frame that shows `attrs["modelled"]` on a line below it."""

    @property
    def _constructor(self) -> type["LabelledTable"]:
        return LabelledTable

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *modelled_note(self)])

    def _repr_html_(self) -> str | None:
        page = super()._repr_html_()
        return page and page + "".join(f"<p>{escape(note)}</p>" for note in modelled_note(self))


def modelled_note(table: pd.DataFrame | pd.Series) -> list[str]:
    return [f"Modelled: {table.attrs['modelled']}."] if "modelled" in table.attrs else []
