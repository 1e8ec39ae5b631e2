"""What the MPI launcher starts. It forks the rank and tells how it ended, which launchers do not do reliably."""

import os
import signal
import sys
from multiprocessing.connection import Client

from benchsuite.scheduling.worker import die_with_parent, work

if __name__ == "__main__":
    die_with_parent()
    address, key = sys.argv[1:]
    connection = Client(address)
    connection.send(("path", None))
    sys.path[:], sys.argv[:] = connection.recv()
    if (rank := os.fork()) == 0:
        die_with_parent()
        work(connection, int(key))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _, status, usage = os.wait4(rank, 0)
    connection.send(("exited", (os.waitstatus_to_exitcode(status), usage.ru_maxrss)))
