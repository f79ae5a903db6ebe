import numpy as np

options = {"hidden": 2}
state = {"params": (np.zeros(2), np.zeros(3)), "step": 0}
result = {"params": [np.ones(2), np.ones(3)], "step": 7}
