"""`holdfast.fit` against PyTorch's own ways to train the very same modules."""
