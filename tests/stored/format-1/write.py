"""Writes the samples in the current folder. It runs only with the code of commit 5ec29b7."""

import pickletools
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import torch
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_undirected

import immpnn
from immpnn.backbones import BACKBONES
from immpnn.coarseners import COARSENERS
from immpnn.experiments import train
from immpnn.experiments.sources import load_config

STYLES = [
    {"name": "cognn", "aggr": "sum", "sample": False, "learn_tau": False, "action_layers": 2},
    {"name": "gat", "heads": 2},
    {"name": "gat", "heads": 2, "style": "platonov"},
    {"name": "gat_sep", "heads": 2, "style": "pyg"},
    *({"name": "gine", "style": style} for style in ("lrgb", "linear")),
    *({"name": "mpnn", "aggr": aggr} for aggr in ("mean", "max")),
    *({"name": "sage", "aggr": aggr} for aggr in ("max", "lstm")),
]
MATCHERS = [{"name": "graclus", "weighted": True}, {"name": "heavy_edge", "two_hop": True}]
FLAGS = "root_weight", "mlp", "feed_forward", "mix_last", "share_scales", "freeze"
OPTIONS = [
    *({"backbone": spec} for spec in [*BACKBONES.names(), *STYLES]),
    *({"backbone": name, "edge_dim": 2} for name in ("gated_gcn", "gine", "mpnn", "transformer")),
    {"backbone": "gine", "edge_dim": 2, "edge_reduce": "mean"},
    *({key: norm} for key in ("norm", "scale_norm") for norm in ("batch", "layer")),
    *({flag: True} for flag in FLAGS),
    {"share_scales": True, "norm": "batch", "scale_norm": "batch"},
    {"share_scales": True, "backbone": "gated_gcn", "edge_dim": 2},
    {"share_scales": True, "backbone": "cognn", "norm": "layer"},
    {"pre_norm": True, "norm": "layer", "mlp": True, "act": "gelu"},
    {"root_weight": True, "feed_forward": True, "norm": "batch", "act": "prelu"},
    {"mix": False},
    {"residual": False, "dropout": 0.2, "edge_dropout": 0.2},
    {"act": "prelu"},
    {"act": "prelu", "backbone": "gine"},
    *({"readout": readout} for readout in ("mean", "sum", "max")),
    {"scales": 0},
    {"scales": 0, "backbone": "gated_gcn", "readout": "mean"},
    {"eval_hierarchies": 3, "hierarchy_seed": 7},
    {"head": {"name": "linear", "norm": "layer"}, "encoder": "activated"},
    {"head": "lrgb_node"},
    {"head": "lrgb_graph", "readout": "mean"},
    {"head": {"name": "wide", "width": 4}, "readout": "mean"},
    {"head": "rescaled"},
    *({"coarsener": spec} for spec in [*COARSENERS.names(), *MATCHERS, ["metis", "graclus"]]),
]
WEIGHTED = [{"coarsener": spec} for spec in [*COARSENERS.names(), *MATCHERS]]
RUN = [
    *("data.distance=6", "model.hidden_channels=8", "model.num_layers=2", "model.scales=2"),
    *("train.epochs=4", "train.stop_loss=null", "train.device=cpu"),
]


def graph(n):
    """A path with random chords and one isolated node. Its weights tie, and round when summed."""
    path = torch.stack([torch.arange(n - 2), torch.arange(1, n - 1)])
    edges = torch.cat([path, torch.randint(n - 1, (2, n))], dim=1)
    edges = edges[:, edges[0] != edges[1]]
    values = torch.randint(1, 4, (edges.size(1), 1)) * 0.1, torch.randn(edges.size(1), 2)
    edge_index, (weight, attr) = to_undirected(edges, list(values), n, reduce="max")
    return Data(torch.randn(n, 3), edge_index, attr, edge_weight=weight.squeeze(1))


def case(inputs, options, weighted):
    keys = ["x", "edge_index", "batch"]
    keys += ["edge_weight"] * weighted + ["edge_attr"] * ("edge_dim" in options)
    deep = "share_scales" in options or "mix_last" in options or not options.keys() - {"norm"}
    outputs = 2 if "readout" in options or "head" in options else 1
    arguments, options = [3, 4, outputs, 3 if deep else 2], {"scales": 2, **options}
    model, call = immpnn.IMMPNN(*arguments, **options), {key: inputs[key] for key in keys}
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(3):
        optimizer.zero_grad()
        out = model(**call)
        (out - torch.randn_like(out)).square().mean().backward()
        optimizer.step()
    out, state = model.eval()(**call).detach(), model.state_dict()
    fresh = immpnn.IMMPNN(*arguments, **options).eval()
    fresh.load_state_dict(state)
    assert torch.equal(fresh(**call), out), options
    if out.std(0).min() < 0.01:  # dead units would hide a wrong migration
        return case(inputs, options, weighted)
    return {
        "arguments": arguments,
        "options": options,
        "inputs": keys,
        "state_dict": state,
        "out": out,
    }


def deflate(path):
    """Compress the archive that `torch.save` wrote, and drop its pickle's unused marks."""
    with zipfile.ZipFile(path) as archive:
        records = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, record in records.items():
            archive.writestr(name, pickletools.optimize(record) if ".pkl" in name else record)


def share_storage(cases):
    """Make all tensors views of one for each type, since each storage is a file."""
    slots = [(c["state_dict"], key) for c in cases for key in c["state_dict"]]
    slots += [(c, "out") for c in cases]
    for dtype in torch.float32, torch.int64:
        alike = [(state, key) for state, key in slots if state[key].dtype == dtype]
        parts = [state[key].flatten() for state, key in alike]
        for (state, key), part in zip(alike, torch.cat(parts).split([len(p) for p in parts])):
            state[key] = part.view_as(state[key])


def write_models():
    batch = Batch.from_data_list([graph(n) for n in (20, 33, 40)])
    inputs = {key: batch[key] for key in ("x", "edge_index", "edge_weight", "edge_attr", "batch")}
    cases = [case(inputs, options, False) for options in OPTIONS]
    cases += [case(inputs, options, True) for options in WEIGHTED]
    share_storage(cases)
    torch.save({"inputs": inputs, "cases": cases}, "models.pt")


def write_run(name, *words):
    def stop(epoch, *_):
        if epoch == 2:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        train.Run(load_config("ring-transfer", [*RUN, *words, f"out={name}"])).fit(stop)
    shutil.copytree(name, "resumed")
    train.train(load_config("resumed/config.yaml", ["out=resumed"]))
    Path(f"{name}-resumed").mkdir()
    for file in "metrics.csv", "result.json":
        shutil.copy(f"resumed/{file}", f"{name}-resumed")
    torch.save(torch.load("resumed/last.pt")["model"], f"{name}-resumed/weights.pt")
    shutil.rmtree("resumed")


def write_finished():
    run = train.Run(load_config("ring-transfer", [*RUN, "out=finished"]))
    run.fit()
    Path("finished/last.pt").unlink()
    batch = Batch.from_data_list(run.splits.test[:5])
    inputs = {key: batch[key] for key in ("x", "edge_index", "batch")}
    out = immpnn.load("finished")(**inputs).detach()
    torch.save({"inputs": inputs, "out": out}, "finished.pt")


def write_hierarchies():
    torch.manual_seed(0)
    data, model = immpnn.Precoarsen(2, seed=5)(graph(30)), immpnn.IMMPNN(3, 4, 2, 2, scales=2)
    h = immpnn.build_hierarchy(data.edge_index, 30, 2, "heavy_edge", 3, None, data.edge_weight)
    stored = {"data": data.to_dict(), "state_dict": model.state_dict(), "hierarchy": h}
    stored["clusters"] = [cluster.tolist() for cluster in h.clusters]
    with torch.no_grad():
        stored |= {"on_labels": model(data), "on_hierarchy": model(data, hierarchy=h)}
    torch.save(stored, "hierarchies.pt")


if __name__ == "__main__":
    torch.manual_seed(0)
    train.SAVE_SHARE = 1e9  # a checkpoint after every epoch
    write_models()
    write_finished()
    write_run("gcn")
    write_run(
        "shared", "model.backbone=gated_gcn", "model.share_scales=true", "model.hidden_channels=4"
    )
    write_hierarchies()
    for lock in Path().glob("*/.lock"):
        lock.unlink()
    for path in Path().rglob("*.pt"):
        deflate(path)
    for path in Path().glob("*/config.yaml"):
        path.write_text(path.read_text().replace(str(Path("data").absolute()), "data"))
