"""Every measured figure in the docs comes from `python -m benchmarks NAME`."""
