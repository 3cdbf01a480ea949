"""The C header with which firmware prints its tensors."""
