python -c 'import numpy as np; np.save("x.npy", np.float32([1, 2]))'
