"""Python syntax trees to typed IR, one specialisation of a function at a time."""
