"""The requests that a caller sends to its worker, and their results. All are pickled."""
