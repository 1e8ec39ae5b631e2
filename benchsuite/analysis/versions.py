"""Which runs were made by code that has since been replaced."""

from benchsuite.analysis.run import Run


def current_code(runs: list[Run]) -> tuple[list[Run], int]:
    """Of variants that differ only in code, keep the newest."""

    def family(run: Run) -> tuple[object, ...]:
        return run.env, run.alg, run.name, run.details.get("confirms"), run.details.get("settings_hash", run.key)

    newest = {family(run): run.key for run in sorted(runs, key=lambda run: run.details.get("created", 0))}
    shown = [run for run in runs if newest[family(run)] == run.key]
    return shown, len(runs) - len(shown)
