"""The PyTorch provider. Nothing outside this package imports torch."""
