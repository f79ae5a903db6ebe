import numpy as np  # noqa: F401

import callsign

cluster = callsign.Cluster.local([__file__], cpus=1)
