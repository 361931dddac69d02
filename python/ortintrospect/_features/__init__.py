"""What users call, one package or module for each feature. None imports another."""
