"""The laws of coarseners, and the further ones of matchers."""

import pickle
import random
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from immpnn import ops
from immpnn.coarseners.protocol import Seeded
from immpnn.graph import Graph
from immpnn.hierarchy.build import same_seed
from immpnn.hierarchy.labels import name_of, reads_features
from immpnn.options import MAX_CHANNELS
from immpnn.registry import Spec, check_count
from immpnn.testing import feature_laws, hierarchy_laws
from immpnn.testing.coarsener_subject import SEEDS, Candidate, ancestors, require_same
from immpnn.testing.cost import FAMILIES, anywhere, require_linear
from immpnn.testing.gate_laws import Gate, gate, gradient_flow, has_gate
from immpnn.testing.runner import (
    EXAMPLES,
    Check,
    brings_graphs,
    check_device,
    check_waivers,
    make_checks,
    require,
    require_unchanged,
    run_all,
    title,
)
from immpnn.testing.strategies import members
from immpnn.testing.structure_laws import REMEDY, renumbering, translation

GROWTH = 3  # of the cost per node and edge; it leaves room for a logarithmic number of rounds


def partition(subject: Candidate, graph: Graph) -> None:
    """Every node gets exactly one integer label, on any graph."""
    for seed in SEEDS:
        subject.build(graph, seed=seed)  # which checks each scale's labels
    if subject.learned:
        replace(subject, coarsening=deepcopy(subject.coarsening).train()).build(graph)


def repeatability(subject: Candidate, graph: Graph) -> None:
    """The same seed gives the same clusters, and the global generators are left alone."""
    x = subject.features(graph)
    for seed in SEEDS:
        before = _global_generators(graph.device)
        first, second = subject.build(graph, x, seed), subject.build(graph, x, seed)
        for one, other in zip(ancestors(first), ancestors(second)):
            require_same(other, one, "the second time")
        unchanged = before == _global_generators(graph.device)
        require(unchanged, "It drew from a global generator, not its own.")


def _global_generators(device: torch.device) -> bytes:
    states = [random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()]
    if device.type != "cpu":
        states.append(torch.get_device_module(device).get_rng_state(device).numpy())
    return pickle.dumps(states)


def _direct_calls(subject: Candidate, graph: Graph) -> Iterator[tuple[Any, Graph, list[Tensor]]]:
    """The coarsener, each graph of the batch as it would get it, and features if it takes any."""
    coarsener = subject.coarsening.to(graph.device).coarseners[0]
    for alone, _, _ in members(graph):
        if alone.num_nodes:
            simple = ops.undirected(alone)
            given = simple._replace(_node_count=simple.node_count, _edge_count=simple.edge_count)
            yield coarsener, given, [subject.features(given)] if reads_features(coarsener) else []


@torch.no_grad()
def no_mutation(subject: Candidate, graph: Graph) -> None:
    """The graph and the features that it is given stay as they were."""
    for coarsener, given, x in _direct_calls(subject, graph):
        before = deepcopy(given.__getstate__() | dict(zip(["x"], x)))
        coarsener(given, torch.Generator().manual_seed(0), *x)
        if getattr(coarsener, "batched", None) is not None:
            coarsener.batched(given, same_seed(given, 0), *x)
        require_unchanged(before, vars(given) | dict(zip(["x"], x)))


@torch.no_grad()
def batch_independence(subject: Candidate, graph: Graph) -> None:
    """A graph gets the same clusters in a batch as alone, and never shares one with another."""
    x = subject.features(graph)
    together = ancestors(subject.build(graph, x))
    for alone, nodes, _ in members(graph):
        for found, expected in zip(together, ancestors(subject.build(alone, x[nodes]))):
            require_same(found[nodes], expected, "in the batch")
            shared = torch.isin(found[nodes], found[~nodes]).any()
            require(not shared, "Two graphs share a cluster.")
    if getattr(subject.coarsener, "batched", None) is not None:
        for coarsener, given, own in _direct_calls(subject, graph):
            plain = coarsener(given, torch.Generator().manual_seed(1), *own)
            batched = coarsener.batched(given, same_seed(given, 1), *own)
            plain, batched = (torch.as_tensor(labels).cpu() for labels in (plain, batched))
            require_same(batched, plain, "from batched()")


@brings_graphs
def cost(subject: Candidate, graph: Graph) -> None:
    """Work and memory grow like |V| + |E|, in torch, numpy and Python."""

    def measure(each: Graph) -> dict[str, int]:
        coarsening, x = subject.coarsening.to(each.device), subject.features(each)
        return anywhere(lambda: coarsening.build(each, 1, same_seed(each, 0), by="chance", x=x))

    # Most coarseners are called once per graph, so a smaller batch says as much.
    small_graphs, _ = FAMILIES[name := "batch of small graphs"]
    require_linear(measure, graph, GROWTH, {**FAMILIES, name: (small_graphs, 256)})
    if has_gate(subject):
        feature_laws.cost(Gate(subject), graph)


def _matchings(subject: Candidate, graph: Graph) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """The clusters, their sizes and the undirected edges, for several seeds and scales."""
    for seed in SEEDS:
        h = subject.build(graph, seed=seed, one_pass=True)
        for fine, cluster in zip(h.graphs, h.clusters):
            yield cluster, cluster.bincount(), ops.undirected(fine).edge_index


def pairs(subject: Candidate, graph: Graph) -> None:
    """A matcher's clusters have one node or two."""
    for cluster, sizes, _ in _matchings(subject, graph):
        require((sizes <= 2).all(), f"It gave the clusters {cluster.tolist()}.")


def adjacency(subject: Candidate, graph: Graph) -> None:
    """The two nodes of a pair are adjacent."""
    for cluster, sizes, edges in _matchings(subject, graph):
        start, end = cluster[edges]
        joined = start[start == end].bincount(minlength=len(sizes)) > 0
        require((joined | (sizes == 1)).all(), f"A pair of {cluster.tolist()} has no edge.")


def maximality(subject: Candidate, graph: Graph) -> None:
    """No edge joins two nodes that were both left single."""
    for cluster, sizes, edges in _matchings(subject, graph):
        missed = edges[:, (sizes[cluster[edges]] == 1).all(0)]
        require(not missed.numel(), f"It left both ends of {missed.T[:1].tolist()} single.")


LAWS = partition, repeatability, no_mutation, batch_independence, renumbering, cost
MATCHING_LAWS = pairs, adjacency, maximality
FURTHER_LAWS = translation, gate, gradient_flow


def coarsener_checks(
    coarsener: Spec,
    matching: bool = False,
    device: torch.device | str = "cpu",
    *,
    channels: int = 8,
    dimensions: int | None = None,
    examples: int = EXAMPLES,
    graph: Graph | None = None,
) -> list[Check]:
    """One check per law, those of the hierarchies that the coarsener builds included.

    Args:
        coarsener: One coarsener, in any form that a model takes. A ready module is left unchanged.
        matching: Add the laws of pairs. With `passes`, they are those of one pass.
        device: Where the graphs and a learned coarsener live.
        channels: The width of the features that a learned coarsener sees.
        dimensions: Give the graphs positions. By default they have some if the coarsener reads any.
        examples: How many random graphs to try per law, beside the awkward ones.
        graph: Try this graph alone.
    """
    device, channels = check_device(device), check_count("channels", channels, 1, MAX_CHANNELS)
    subject = Candidate.of(coarsener, channels, matching)
    owner = title("Coarsener", coarsener, name_of(subject.coarsener))
    waives = getattr(subject.coarsener, "waives", {})
    check_waivers(waives, LAWS + MATCHING_LAWS + FURTHER_LAWS)
    dimensions = subject.dimensions(device) if dimensions is None else dimensions

    laws: list[Callable[[Candidate, Graph], None]] = [*LAWS]
    laws += MATCHING_LAWS if matching else ()
    laws += [translation] if dimensions else []
    laws += [gate] if has_gate(subject) else []
    laws += [gradient_flow] if subject.learned else []
    options = waives, device, examples, graph, dimensions
    checks = make_checks(owner, subject, laws, *options)
    if not (dimensions or _promises_structure(subject)):
        checks = [_excused(check) if check.law is renumbering else check for check in checks]
    return checks + make_checks(owner, subject.build, hierarchy_laws.LAWS, *options)


def _promises_structure(subject: Candidate) -> bool:
    """A matcher of `from_score` does not: its score is a plain function that may read numbers."""
    coarsener = subject.coarsener
    from_seed = isinstance(coarsener, Seeded) and coarsener.batched is not None
    return from_seed or subject.learned or getattr(coarsener, "any_order", False)


def _excused(check: Check) -> Check:
    """A plain coarsener may mean to read node numbers, as one for sequences does."""
    if check.waived is not None or check.holds():
        return check
    return replace(check, waived=f"its clusters follow the node numbers; to mend that, {REMEDY}")


def check_coarsener(
    coarsener: Spec, matching: bool = False, device: torch.device | str = "cpu", **options: Any
) -> None:
    """Raise `BrokenLaw` unless all of `coarsener_checks` pass. Waived laws are printed."""
    __tracebackhide__ = True
    run_all(coarsener_checks(coarsener, matching, device, **options))
