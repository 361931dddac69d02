"""Loading a library against the recording OrtApi, and writing down what it does."""
