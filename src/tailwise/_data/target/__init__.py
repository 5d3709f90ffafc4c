"""What is learned from the training labels alone."""
