"""One reader per family of formats. `selection.open_reader` chooses among them."""
