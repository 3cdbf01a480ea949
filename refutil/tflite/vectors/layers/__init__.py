"""Vectors for the layers of a user's model, with inputs solved for ties and saturation."""
