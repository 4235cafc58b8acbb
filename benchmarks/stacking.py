"""Time K models as one stack under `torch.func.vmap`, as K steps in turn, and as K processes.

    python benchmarks/stacking.py [--device cuda] [--stacks 1 2 4 8 16 32] [--resolution 64]

Each model is a β-VAE with its own weights, batch of 64 and noise, in the device's best precision.
The processes share the machine's cores among them. Run it on an idle machine.
"""

import argparse
import time
from collections.abc import Callable
from multiprocessing import get_context
from multiprocessing.synchronize import Barrier
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call, stack_module_state, vmap

from lightning_corrdis.models import BetaVAE
from lightning_corrdis.nn.batches import Batch
from lightning_corrdis.training.trainers import keep_freed_memory, native_precision

BATCH, WORTH_STACKING = 64, 1.5
PAPER_STEPS, DAY = 4_260 * 300_000, 86_400
Step = Callable[[], None]


def build(count: int, args: argparse.Namespace) -> tuple[list[BetaVAE], Tensor]:
    """Models, and a batch (models, batch, *shape) for each."""
    side = args.resolution
    models = [BetaVAE(shape=(3, side, side)).to(args.device) for _ in range(count)]
    return models, torch.rand(count, BATCH, side, side, 3, device=args.device).movedim(-1, 2)


def descent(loss: Callable[[], dict[str, Tensor]], weights: Any, device: str) -> Step:
    optimizer = torch.optim.Adam(weights, 1e-4, fused=True)
    mixed = native_precision(device) == "bf16-mixed"

    def step() -> None:
        with torch.autocast(device, torch.bfloat16, mixed):
            terms = loss()
        optimizer.zero_grad()
        sum(term.sum() for term in terms.values()).backward()
        optimizer.step()

    return step


def in_turn(count: int, args: argparse.Namespace) -> list[Step]:
    return [
        descent(lambda model=model, x=x: model(Batch(x)), model.parameters(), args.device)
        for model, x in zip(*build(count, args), strict=True)
    ]


def stacked(count: int, args: argparse.Namespace) -> list[Step]:
    models, images = build(count, args)
    weights, buffers = stack_module_state(models)
    losses = vmap(
        lambda state, x: functional_call(models[0], state, (Batch(x),)), randomness="different"
    )
    return [descent(lambda: losses((weights, buffers), images), weights.values(), args.device)]


def seconds(steps: list[Step], rounds: int, device: str, wait: Callable = lambda: None) -> float:
    """The time of one round of these steps, after one to warm up."""
    for index in range(1 + rounds):
        if index == 1:
            torch.get_device_module(device).synchronize()
            wait()
            start = time.perf_counter()
        for step in steps:
            step()
    torch.get_device_module(device).synchronize()
    wait()
    return (time.perf_counter() - start) / rounds


def one_process(threads: int, rounds: int, args: Any, barrier: Barrier, result: Any) -> None:
    torch.set_num_threads(threads)
    keep_freed_memory()
    result.value = seconds(in_turn(1, args), rounds, args.device, barrier.wait)


def in_processes(count: int, rounds: int, args: argparse.Namespace) -> float:
    context = get_context("forkserver")
    context.set_forkserver_preload(["lightning_corrdis.models", "torch._dynamo"])
    threads, result = max(1, torch.get_num_threads() // count), context.Value("d")
    shared = threads, rounds, args, context.Barrier(count), result
    processes = [context.Process(target=one_process, args=shared) for _ in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return result.value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--stacks", type=int, nargs="+", default=[1, 2, 4, 8, 16, 32])
    parser.add_argument("--resolution", type=int, default=64)
    parser.add_argument("--steps", type=int, help="for all models together (128; 6,400 on a GPU)")
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        print("Skipped: there is no GPU.")
        return
    keep_freed_memory()
    print(f"Steps a second, over all models, in {native_precision(args.device)}")
    print(f"{'K':>3}{'stacked':>10}{'in turn':>10}{'processes':>11}{'stacked / best other':>22}")
    best = 0.0
    for count in args.stacks:
        rounds = max(2, (args.steps or (6_400 if args.device == "cuda" else 128)) // count)
        times = [seconds(way(count, args), rounds, args.device) for way in (stacked, in_turn)]
        stack, turn, apart = (count / time for time in (*times, in_processes(count, rounds, args)))
        print(f"{count:3}{stack:10.1f}{turn:10.1f}{apart:11.1f}{stack / max(turn, apart):22.2f}")
        best = max(best, stack, turn, apart)
    print(f"Stacking pays from a ratio of {WORTH_STACKING}.")
    print(f"At the best rate, the paper's 4,260 models take {PAPER_STEPS / best / DAY:,.1f} days.")


if __name__ == "__main__":
    main()
