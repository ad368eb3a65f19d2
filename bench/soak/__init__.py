"""A long run of faults. Start it with scripts/soak."""
