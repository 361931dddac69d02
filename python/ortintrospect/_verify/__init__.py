"""`verify`: will this library work in ONNX Runtime?"""
