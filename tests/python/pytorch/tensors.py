"""What the tests of this folder share."""

import pytest

from support import MIB

torch = pytest.importorskip("torch")


def empty(mib, device="cuda"):
    return torch.empty(int(mib * MIB), dtype=torch.uint8, device=device)


def capture(work, **options):
    """The graph of the call, and what the call returned."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        return graph, work()
