"""The CMake package. It is a Python package so that the `cmake.root` entry point can name it."""
