import numpy as np

import callsign

three, four = np.zeros(3, np.float32), np.zeros(4, np.float32)
callsign.save("model.safetensors", {"params": {"b": three}, "old": 1})
try:
    callsign.load("model.safetensors", like={"params": {"b": four, "norm": four}})
except callsign.StructureMismatch as error:
    print(error)
