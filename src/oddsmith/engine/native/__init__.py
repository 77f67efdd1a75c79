"""The C kernels, how they are compiled, and the one module that loads them."""
