"""Times cubekd through its socket, beside PyTorch and NumPy. Start it with tests/bench/run."""
