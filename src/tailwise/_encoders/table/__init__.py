"""The encoder of ordinary columns: numbers, booleans, dates and categories."""
