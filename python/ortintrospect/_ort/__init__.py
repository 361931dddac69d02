"""The caller's side of real ONNX Runtime: the one client, and the catalog of ops."""
