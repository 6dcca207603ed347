"""How kernels are compiled and cached, and the instructions and arrays that they are written with."""
