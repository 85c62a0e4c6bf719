#!/bin/sh
# Causal attention with no client but socat. Equal scores make each row the mean of the values so far: 1, 2, 3.
set -eu
socket=${CUBEK_SOCKET:-$(cubek-client start)}

# A request is one line. Without -t, socat would wait only half a second for the first call's compile.
paste -s -d ' ' - <<'END' | socat -t 600 - "UNIX-CONNECT:$socket"
{"jsonrpc": "2.0", "id": 1, "method": "run", "params": {
  "kernel": {"use": "attention", "recipes": {"mask": "j <= i"}},
  "args": {"q": [[[[0], [0], [0]]]], "k": [[[[0], [0], [0]]]], "v": [[[[1], [3], [5]]]]}}}
END
