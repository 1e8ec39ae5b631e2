"""Write a policy as an ONNX model, once ONNX Runtime has shown that it acts alike."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from benchsuite.errors import BadInput
from benchsuite.extras import needs_extra
from benchsuite.nn.export_trial import Actions, Trial
from benchsuite.nn.portable import Portable
from benchsuite.runs.files import write_whole

try:
    import onnx
    import onnxruntime
except ImportError:
    raise BadInput(f"Exporting needs {needs_extra('onnx')}") from None

OPSET = 18
TO_PYTHON = {"__bool__", "__int__", "__index__", "__float__", "__array__"}
TO_PYTHON |= {"item", "tolist", "numpy", "equal", "allclose"}


def export(module: Portable, new_actor: Callable[[], Actions], path: Path) -> None:
    """`new_actor` gives the `act` of a policy that remembers nothing."""
    if path.suffix.lower() != ".onnx":
        raise BadInput(f"{path} must end in .onnx.")
    with torch.no_grad():
        content = _checked_model(module, Trial(module, new_actor))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content)
    except OSError as error:
        raise BadInput(f"{path} can't be written: {error.strerror}.") from None


def _checked_model(module: Portable, trial: Trial) -> bytes:
    example = [torch.from_numpy(array) for array in trial.example()]
    with _NoPythonValues():
        results = module(*example)
    problem = None
    for trace in (_for_whole_batches, _row_by_row):
        try:
            model = trace(module, example)
            _declare(model.graph, [*module.input_names, *module.output_names], [*example, *results])
            content: bytes = model.SerializeToString()
            problem = trial.difference(_session(content))
        except Exception as error:  # the tracer and the runtime have many kinds
            problem = str(error).strip().partition("\n")[0]
        if problem is None:
            return content
    raise BadInput(f"This policy can't be exported, so nothing was written: {problem}")


class _NoPythonValues(TorchFunctionMode):
    """A trace holds only the branch that its example took, which a trial may never notice."""

    def __torch_function__(
        self, function: Any, types: Any, arguments: Sequence[Any] = (), options: Mapping[str, Any] | None = None
    ) -> Any:
        if getattr(function, "__name__", None) in TO_PYTHON:
            raise BadInput(
                f"This policy can't be exported, since a module of yours turns a tensor into a Python value, by "
                f"{function.__name__}. Compute with tensors alone, and branch with torch.where."
            )
        return function(*arguments, **(options or {}))


class _PlainOperators(TorchFunctionMode):
    """Spells out usual operators that the exporter lacks. Under any such mode, attention also avoids its fused ones."""

    def __torch_function__(
        self, function: Any, types: Any, arguments: Sequence[Any] = (), options: Mapping[str, Any] | None = None
    ) -> Any:
        plain: Any = {"vdot": torch.dot, "rms_norm": _rms_norm}.get(getattr(function, "__name__", ""), function)
        return plain(*arguments, **(options or {}))


def _rms_norm(values: Tensor, shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    mean_square = (values * values).mean(list(range(-len(shape), 0)), keepdim=True)
    scaled = values * (mean_square + (torch.finfo(values.dtype).eps if eps is None else eps)).rsqrt()
    return scaled if weight is None else scaled * weight


def _traced(module: nn.Module, example: list[Tensor], inputs: list[str], outputs: list[str], **options: Any) -> Any:
    # The TorchScript exporter takes milliseconds. The newer one needs a further package, and seconds to import.
    file: Any = io.BytesIO()
    with warnings.catch_warnings(), _PlainOperators():
        warnings.simplefilter("ignore")  # the trial finds what the tracer warns of
        torch.onnx.export(
            module,
            tuple(example),
            file,
            input_names=inputs,
            output_names=outputs,
            opset_version=OPSET,
            dynamo=False,
            **options,
        )
    model = onnx.load_from_string(file.getvalue())
    for node in model.graph.node:
        for order in node.attribute if node.op_type == "Transpose" else ():
            order.ints[:] = [axis % len(order.ints) for axis in order.ints]  # `movedim` leaves negative ones
    return model


def _for_whole_batches(module: Portable, example: list[Tensor]) -> Any:
    axes = {name: {0: "batch"} for name in module.input_names}
    return _traced(module, example, module.input_names, module.output_names, dynamic_axes=axes)


class _OneRow(nn.Module):
    def __init__(self, module: Portable) -> None:
        super().__init__()
        self.module = module
        self.eval()

    def forward(self, *rows: Tensor) -> tuple[Tensor, ...]:
        return tuple(result[0] for result in self.module(*(row[None] for row in rows)))


def _row_by_row(module: Portable, example: list[Tensor]) -> Any:
    """For a module that fixes the batch size in its trace, as `len(inputs)` does: the model loops over the rows."""
    inputs, outputs = module.input_names, module.output_names
    rows = [tensor[0] for tensor in example]
    model = _traced(_OneRow(module), rows, [f"row.{name}" for name in inputs], [f"row.{name}" for name in outputs])
    scan = onnx.helper.make_node("Scan", inputs, outputs, body=model.graph, num_scan_inputs=len(inputs))
    ends = [onnx.helper.make_empty_tensor_value_info(name) for name in (*inputs, *outputs)]
    model.graph.CopyFrom(onnx.helper.make_graph([scan], "policy", ends[: len(inputs)], ends[len(inputs) :]))
    return model


def _declare(graph: Any, names: list[str], tensors: list[Tensor]) -> None:
    """Give each input and output its type and shape, of which the tracer leaves some open."""
    arrays = {name: tensor.numpy() for name, tensor in zip(names, tensors)}
    for end in (*graph.input, *graph.output):
        array = arrays[end.name]
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        end.CopyFrom(onnx.helper.make_tensor_value_info(end.name, kind, ["batch", *array.shape[1:]]))


def _session(content: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # its errors come as exceptions
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
