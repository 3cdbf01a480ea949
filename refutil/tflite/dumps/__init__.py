"""The tensors that a device gave, from wherever its user keeps them."""
