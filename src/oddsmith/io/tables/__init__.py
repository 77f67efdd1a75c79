"""Reading tables as people save them: text files, workbooks and typed formats."""

from oddsmith.io.table_writer import Dialect
from oddsmith.io.tables.table_file import TableFile, open_table

__all__ = ["Dialect", "TableFile", "open_table"]
