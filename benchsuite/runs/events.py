"""TensorBoard events. Each attempt writes them afresh from `progress.csv`, so no step is ever doubled."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams import metadata, plugin_data_pb2
from tensorboard.summary.writer.record_writer import RecordWriter


class Events:
    def __init__(self, folder: Path, hyperparameters: Mapping[str, Any]) -> None:
        for earlier in folder.glob("events.out.tfevents.*"):
            earlier.unlink()
        self.path = folder / f"events.out.tfevents.{time.time_ns()}.benchsuite"
        self.started = time.time()
        # Marks a restart at step 0, so that an open TensorBoard drops what it had from earlier attempts.
        self._write(Event(wall_time=self.started, file_version="brain.Event:2"))
        self._write(Event(wall_time=self.started, step=0, session_log={"status": "START"}))

        session = plugin_data_pb2.HParamsPluginData()
        for name, value in hyperparameters.items():
            cell = session.session_start_info.hparams[name]
            if type(value) in (int, float):
                cell.number_value = value
            else:
                cell.string_value = value if isinstance(value, str) else json.dumps(value)
        event = Event(wall_time=self.started)
        event.summary.value.add(tag=metadata.SESSION_START_INFO_TAG, metadata=metadata.create_summary_metadata(session))
        self._write(event)

    def add(self, row: Mapping[str, float]) -> None:
        event = Event(wall_time=self.started + row["wall_time"], step=int(row.get("steps", row["epoch"])))
        for name, value in row.items():
            if name not in ("epoch", "steps", "wall_time"):
                event.summary.value.add(tag=name, simple_value=value)
        self._write(event)

    def _write(self, event: Any) -> None:
        with open(self.path, "ab") as file:
            RecordWriter(file).write(event.SerializeToString())
