"""Save and restore whatever a user's object holds, without pickles.

A run is built the same way at every start. So an object that was there from the start is named by its path and filled
in place, which keeps functions, aliases and shared memory. An object made later is made anew, without running its code.
"""

from benchsuite.saving.holdings.holdings import Holdings
from benchsuite.saving.holdings.surroundings import Surroundings

__all__ = ["Holdings", "Surroundings"]
