"""Kernels of a user's own."""

COPY = {
    "types": {"T": "any"},
    "inputs": {"x": "T[*B]"},
    "outputs": {"y": "T[*B]"},
    "axes": {"i": "B"},
    "grid": ["i"],
    "body": ["y[i] = x[i]"],
}

# A mean of the values that is weighted by nearness, with a second output and a scalar.
SMOOTH = {
    "types": {"T": "float"},
    "inputs": {"x": "T[I, D]", "centres": "T[J, D]", "values": "T[J]", "sharpness": "T = 1"},
    "outputs": {"y": "T[I]", "nearest": "T[I]"},
    "axes": {"i": "I", "j": "J", "d": "D"},
    "body": [
        "distance = sum((x[i, d] - centres[j, d]) ** 2, over=d)",
        "y[i] = sum(softmax(-sharpness * distance, over=j) * values[j], over=j)",
        "nearest[i] = min(distance, over=j)",
    ],
}

# It writes one output in place, and makes the other.
ACCUMULATE = {
    "inputs": {"x": "f32[N]", "rate": "f32 = 1"},
    "outputs": {"total": "f32[N]", "before": "f32[N]"},
    "axes": {"n": "N"},
    "grid": ["n"],
    "body": ["old = total[n]", "before[n] = old", "total[n] = old + rate * x[n]"],
}
