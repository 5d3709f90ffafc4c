"""Making intervals hold."""
