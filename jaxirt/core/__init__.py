"""The mathematics that every method shares, as pure functions of arrays."""
