"""All the Numba: arrays in, arrays out."""
