"""Reading tables as people save them: text files, workbooks and typed formats."""

from oddsmith.io.tables.table_file import TableFile, open_table
from oddsmith.io.tables.table_format import Dialect

__all__ = ["Dialect", "TableFile", "open_table"]
