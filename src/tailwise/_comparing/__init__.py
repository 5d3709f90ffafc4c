"""Several methods on the same splits and seeds."""
