"""One of two gloo ranks: `python two_ranks.py RANK FOLDER`. It scores shares of FOLDER/rows.pt."""

import json
import sys
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed

from lightning_corrdis.evaluation.torchmetrics import DisentanglementScores

if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), Path(sys.argv[2])
    store = (folder / "store").as_uri()
    distributed.init_process_group("gloo", store, timedelta(minutes=5), world_size=2, rank=rank)
    codes, factors, arguments = torch.load(folder / "rows.pt")
    # As under `precision="bf16-true"`, which must not round the rows.
    metric = DisentanglementScores(**arguments).to(torch.bfloat16)
    results = []
    for first_share in (len(codes) // 2, 101, 0):
        mine = torch.arange(len(codes)).tensor_split([first_share])[rank]
        for batch in mine.split(64) if len(mine) else ():
            metric.update(codes[batch], factors[batch])
        results.append({key: score.item() for key, score in metric.compute().items()})
        metric.reset()
    (folder / f"{rank}.json").write_text(json.dumps(results))
    distributed.destroy_process_group()
