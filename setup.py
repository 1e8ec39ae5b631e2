"""Packaging. The metadata is in pyproject.toml; this maps `defaults/` into the package."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["benchsuite*"]), "benchsuite.defaults"],
    package_dir={"benchsuite.defaults": "defaults"},
    package_data={
        "benchsuite": ["py.typed"],
        "benchsuite.defaults": ["*.yaml", "suites/*.yaml", "baselines/*.zip"],
        "benchsuite.analysis.report": ["page/*", "echarts/*"],
    },
)
