"""Causal attention from Python. Equal scores make each row the mean of the values so far: 1, 2, 3."""

import cubek
import numpy as np

zeros = np.zeros((1, 1, 3, 1), np.float32)
values = np.array([1, 3, 5], np.float32).reshape(1, 1, 3, 1)

o = cubek.connect().attention(q=zeros, k=zeros, v=values, mask="j <= i")
print(*o.ravel(), sep="\n")
