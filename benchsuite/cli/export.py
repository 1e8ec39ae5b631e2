"""The command that writes a policy as an ONNX model."""

import sys
from contextlib import closing
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

import typer

from benchsuite.cli.options import option, parse
from benchsuite.errors import BadInput


def export(
    run: Annotated[Path, typer.Argument(help="A run folder or a checkpoint.")],
    output: Annotated[Path, option("-o", "--output", help="An .onnx file. By default, policy.onnx.")] = Path(
        "policy.onnx"
    ),
    encoder: Annotated[str | None, option("--encoder", help="Your own encoder, as module:name.")] = None,
    network: Annotated[str | None, option("--network", help="Your own network, as module:name.")] = None,
    env: Annotated[
        str | None, option("--env", help="Your own env, as module:name, if a wrapper normalised its observations.")
    ] = None,
    assignments: Annotated[
        list[str] | None, option("--set", help="Change a setting of that env.", metavar="KEY=VALUE")
    ] = None,
) -> None:
    """Write a policy as an ONNX model, and check it in ONNX Runtime."""
    from benchsuite.envs.source import resolve_env
    from benchsuite.experiment.trees import nest
    from benchsuite.nn.loading import read_policy
    from benchsuite.playback import Saved

    sys.path.append(str(Path.cwd()))  # for module:name
    policy = read_policy(run, _look_up(encoder), _look_up(network))
    if policy.wrapper_statistics:  # only the env shows where that wrapper lies
        saved = Saved.at(run, env)
        settings = saved.run_settings(nest(parse(assignments)))
        made, _ = resolve_env(saved.env).with_settings(settings).make(settings.env_kwargs)
        with closing(made):
            policy.act_in(made)
    print(f"Wrote {policy.export(output)}")


def _look_up(name: str | None) -> Any:
    try:
        found = resolve_name(name) if name else None
    except (ImportError, AttributeError, ValueError) as error:
        raise BadInput(f"{name!r} can't be loaded: {error}.") from None
    if name and not callable(found):
        raise BadInput(f"{name!r} is no class or function. Name yours as module:name.")
    return found
