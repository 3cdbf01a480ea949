"""A module per file format. `literal.files` picks among them."""
