"""A sheet of the pictures on which a classifier fails together."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import ImageOps

from lightning_corrdis.encoding.loop import as_image
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.figures.runs import image_rows
from lightning_corrdis.sources import open_source

_COLUMNS, _SIDE = 10, 96


def lead_figures(protocol: dict[str, Any]) -> dict[str, Figure]:
    """`leads`, if the pictures still lie where `encode` read them. Nothing else is opened."""
    made_by, leads, pictures = protocol["made_by"], protocol["leads"], {}
    wanted = {name for lead in leads for name in lead["ids"][:_COLUMNS]}
    if not made_by.get("text") and (path := made_by.get("path")) and Path(path).exists():
        with suppress(CorrdisError):
            source = open_source(path, labels="none")
            names = np.arange(len(source)) if source.row_names is None else source.row_names
            for name, (_, original) in zip(map(str, names), source.originals(), strict=True):
                if name in wanted:
                    padded = ImageOps.pad(as_image(original, 3), (_SIDE, _SIDE), color="white")
                    pictures[name] = np.asarray(padded) / 255
    if pictures.keys() != wanted:
        return {}
    sheet = np.ones((len(leads), _COLUMNS, _SIDE, _SIDE, 3))
    for tiles, lead in zip(sheet, leads, strict=True):
        tiles[: len(lead["ids"])] = [pictures[name] for name in lead["ids"][:_COLUMNS]]
    rows = [f"{lead['class']}\n{lead['wrong']} of {lead['rows']} missed" for lead in leads]
    title = f"Similar test pictures whose {protocol['target']} is missed: leads, not a verdict"
    return {"leads": image_rows(sheet, rows, title)}
