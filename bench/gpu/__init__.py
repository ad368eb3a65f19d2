"""What the bundle of scripts/gpu-check runs."""
