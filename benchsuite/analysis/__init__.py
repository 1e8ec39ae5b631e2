"""From run folders to a conclusion: loading, statistics, plots and the report."""
