"""Results as headings, paragraphs and grids, for a terminal, a notebook or a page."""
