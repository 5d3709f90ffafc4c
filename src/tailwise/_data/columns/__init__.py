"""From a table as it comes to typed columns, read the same way at every later use."""
