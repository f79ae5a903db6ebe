from collections.abc import Iterator  # noqa: F401

import numpy as np

import callsign

cluster = callsign.Cluster.local([__file__, "tasks.py"], gpus=1)
images = np.ones((8, 4096), np.float32)
x = images[0]
