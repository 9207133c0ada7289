"""Times forward and backward of the field workload in PyTorch: hotloop.torch.Module beside torch.compile."""

import argparse
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import hotloop as hl
import hotloop.torch
import torch

WIDTHS = (32, 64, 64, 64, 3)


def field(library: Any) -> Any:
    layers = [own for pair in pairwise(WIDTHS) for own in (library.Linear(*pair), library.ReLU())]
    return library.Sequential(*layers[:-1])


def both_passes(network: torch.nn.Module, x: torch.Tensor, upstream: torch.Tensor) -> Callable[[], None]:
    """Returns them once they have run, and so are compiled."""

    def work() -> None:
        network.zero_grad()
        with torch.autocast(x.device.type, torch.bfloat16, enabled=x.is_cuda, cache_enabled=False):
            outputs = network(x)
        outputs.backward(upstream)

    for _ in range(3):
        work()
    return work


def as_graph(work: Callable[[], None]) -> Any:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        work()
    return graph.replay


def microseconds(work: Callable[[], None], calls: int, wait: Callable[[], None]) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    wait()
    return 1e6 * (time.perf_counter() - start) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if hl.gpu_count() else "cpu", choices=["cpu", "cuda"])
    parser.add_argument("--batch", type=int, default=262_144, help="default %(default)s")
    parser.add_argument("--calls", type=int, default=100, help="in each repeat; default %(default)s")
    parser.add_argument("--repeats", type=int, default=7, help="default %(default)s")
    arguments = parser.parse_args()
    device, batch, on_gpu = arguments.device, arguments.batch, arguments.device == "cuda"
    if on_gpu:
        torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    wait = torch.cuda.synchronize if on_gpu else lambda: None

    theirs, ours = field(torch.nn).to(device), hotloop.torch.Module(field(hl)).to(device)
    ours.load_state_dict(theirs.state_dict())
    x, upstream = torch.randn(batch, WIDTHS[0], device=device), torch.rand(batch, WIDTHS[-1], device=device)
    # Each gets the gradient in the type of its own outputs.
    rounded = upstream.bfloat16() if on_gpu else upstream
    works = [both_passes(ours, x, upstream), both_passes(torch.compile(theirs, dynamic=False), x, rounded)]
    pairs = zip(ours.parameters(), theirs.parameters(), strict=True)
    error = max(float((a.grad - b.grad).norm() / b.grad.norm()) for a, b in pairs)
    print(f"field on {device}, batch {batch}; {ours.unfused_reason(batch) or 'fused'}")
    print(
        f"The gradients differ by {error:.1e}. Medians of {arguments.repeats}, microseconds for both passes:"
    )

    forms = {"called": works} | ({"in a CUDA graph": [as_graph(own) for own in works]} if on_gpu else {})
    for form, both in forms.items():
        runs = [[microseconds(own, arguments.calls, wait) for own in both] for _ in range(arguments.repeats)]
        own, compiled = map(statistics.median, zip(*runs, strict=True))
        print(f"{form}: hotloop {own:.1f}, torch.compile {compiled:.1f} ({compiled / own:.2f} times as long)")


if __name__ == "__main__":
    main()
