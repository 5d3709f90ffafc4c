"""The inner loops of prediction, compiled by Numba. They take and give NumPy arrays, and treat each row alone."""
