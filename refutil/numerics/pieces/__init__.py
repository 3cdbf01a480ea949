"""Works out large programs a piece at a time, within the memory and the cores at hand."""
