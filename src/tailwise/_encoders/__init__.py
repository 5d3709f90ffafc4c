"""Encoders: from typed columns to the numbers that the network's trunk reads."""
