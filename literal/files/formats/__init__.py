"""A module per file format. `literal.files.stored` picks among them."""
