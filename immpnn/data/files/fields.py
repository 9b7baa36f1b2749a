"""Predictions as fields on a mesh, in a file that ParaView opens."""

from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd

from immpnn.data.extras import require
from immpnn.data.files.meshes import open_mesh
from immpnn.data.files.targets import Output, Targets
from immpnn.data.files.words import NUMBER


def write_fields(source: Path, rows: Any, targets: Targets, path: Path) -> None:
    """Write the mesh in `source` as VTU, with the predictions in the frame `rows` as point data."""
    meshio, mesh = require("meshio", extra="meshes"), open_mesh(source)
    fields = {name: column.to_numpy() for name, column in rows.select_dtypes("float").items()}
    for output in targets.outputs:
        name = f"prediction_{output.name}" if len(targets.outputs) > 1 else "prediction"
        if output.classes is not None:
            fields[name] = class_numbers(output)[pd.Index(output.classes).get_indexer(rows[name])]
    # The numbers of one vector or tensor were labels such as velocity_0 and velocity_1.
    stem = targets.outputs[0].name.removesuffix("_0")
    names = [f"prediction_{stem}_{at}" for at in range(len(targets.outputs))]
    if len(names) > 1 and set(names) <= set(fields):
        fields["prediction"] = np.stack([fields.pop(name) for name in names], axis=1)
    own = {name: array.reshape(len(array), -1).squeeze() for name, array in mesh.point_data.items()}
    # meshio writes a field's name into the XML as it is.
    named = {escape(name, {'"': "&quot;"}): array for name, array in (own | fields).items()}
    meshio.Mesh(mesh.points, mesh.cells, named, mesh.cell_data).write(path, file_format="vtu")


def class_numbers(output: Output) -> np.ndarray:
    """A field holds only numbers: the classes themselves if they are any, or else their places."""
    classes = output.classes or []
    if all(NUMBER.fullmatch(name) for name in classes):
        return pd.to_numeric(classes)
    return np.arange(len(classes))
