"""What is left to do: each run as a task, the folder that it goes to, and what is there already."""

from benchsuite.worklist.announcing import announce
from benchsuite.worklist.locating import Locator
from benchsuite.worklist.plan import describe_plan
from benchsuite.worklist.tasks import RunTask, distinct, unfinished

__all__ = ["Locator", "RunTask", "announce", "describe_plan", "distinct", "unfinished"]
