"""Errors, formatting, files, devices and processes. It imports no other part of the package."""
