"""Tables, labels and splits: everything about the data that needs no model."""
