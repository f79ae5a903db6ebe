"""The tasks, as a module for Callsign's workers."""

from typing import Annotated

import numpy as np
import numpy.typing as npt
import tasks

import callsign

callsign.function("bench.increment")(tasks.increment)
callsign.function("bench.stamped")(tasks.stamped)
callsign.function("bench.work")(tasks.work)
callsign.function("bench.sleep")(tasks.sleep)


@callsign.function("bench.sum_of_pages")
def sum_of_pages(x: Annotated[npt.NDArray[np.uint8], "u8[n]"]) -> int:
    return tasks.sum_of_pages(x)
