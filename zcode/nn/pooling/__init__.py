"""Z pooling for PyTorch."""
