"""The report: one HTML file in which a sweep is explored.

Python works out every statistic, and packs it into the page. The scripts in `page/` only choose, order and draw.
A reader can choose only whole variants, so no choice changes a mean, an interval or a verdict.
"""

from benchsuite.analysis.report.document import Report, write_report

__all__ = ["Report", "write_report"]
