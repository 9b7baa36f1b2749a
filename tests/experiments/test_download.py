"""Downloads, from a server on the loopback address that each test sets up."""

import gzip
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock, Timeout
from torch_geometric import datasets

from immpnn.data import arxiv, download, register_dataset
from immpnn.data.download import Origin
from immpnn.experiments.build import fingerprint, load_splits
from immpnn.experiments.config import DataConfig
from tests import raw_files as raw

LOOK_UP = socket.getaddrinfo
SERVED = Path("served")


@pytest.fixture
def server(workdir, monkeypatch):
    """Serves `served/`, and stands in for the host of each dataset."""
    state = SimpleNamespace(requests=[], share=1, sized=True, before=lambda: None)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            state.before()
            path = workdir / SERVED / self.path[1:].partition("?")[0]
            if not path.is_file():
                return self.send_error(404)
            content = path.read_bytes()
            self.send_response(200)
            if state.sized:
                self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: int(state.share * len(content))])

        def log_message(self, *arguments):
            pass

    def loopback_only(host, *arguments, **options):
        assert host == "127.0.0.1"
        return LOOK_UP(host, *arguments, **options)

    SERVED.mkdir()
    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        state.url = url = f"http://127.0.0.1:{http.server_port}"
        for kind in datasets.HeterophilousGraphDataset, datasets.Planetoid, datasets.TUDataset:
            monkeypatch.setattr(kind, "url", url)
        monkeypatch.setattr(datasets.CityNetwork, "url", f"{url}/")
        monkeypatch.setattr(datasets.MoleculeNet, "url", url + "/{}")
        monkeypatch.setattr(datasets.LRGBDataset, "urls", {"peptides-struct": f"{url}/a.zip?dl=1"})
        monkeypatch.setattr(arxiv, "URL", f"{url}/arxiv.zip")
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield state
        http.shutdown()


def as_they_are(folder):
    shutil.copytree(folder, SERVED, dirs_exist_ok=True)


def zipped(name, inside):
    def publish(folder):
        shutil.copytree(folder, Path("packing", inside))
        shutil.make_archive(SERVED / name, "zip", "packing")

    return publish


def write_tox21(root):
    rows = [",".join([str(k % 2)] * 12 + ["id", text]) for k, text in enumerate(raw.SMILES)]
    (root / "tox21/raw").mkdir(parents=True)
    (root / "tox21/raw/tox21.csv").write_text("\n".join(["header", *rows, ""]))


def gzipped(folder):
    (SERVED / "tox21.csv.gz").write_bytes(gzip.compress((folder / "tox21.csv").read_bytes()))


# The raw files, the folder that they are in, and the form in which their host has them.
HOSTED = {
    "tolokers": (lambda r: raw.write_heterophilous(r, "tolokers"), "tolokers/raw", as_they_are),
    "paris": (lambda r: raw.write_city(r, "paris"), "paris/raw", as_they_are),
    "cora": (raw.write_cora, "Cora/raw", as_they_are),
    "esol": (raw.write_esol, "esol/raw", as_they_are),
    "tox21": (write_tox21, "tox21/raw", gzipped),
    "mutag": (lambda r: raw.write_tu(r, "MUTAG"), "MUTAG/raw", zipped("MUTAG", "MUTAG")),
    "ogbn-arxiv": (raw.write_arxiv, "ogbn_arxiv", zipped("arxiv", "arxiv")),
    "peptides-struct": (
        lambda r: raw.write_peptides(r, "peptides-struct"),
        "peptides-struct/raw",
        zipped("a", "peptidesstruct"),
    ),
}


def host(name):
    """Put the dataset in `placed/` and on the server. Returns where a download should put it."""
    write, folder, publish = HOSTED[name]
    write(Path("placed"))
    publish(Path("placed", folder))
    return Path("data", folder)


def load(name, root="data"):
    return fingerprint(load_splits(DataConfig(name=name, root=root)))


@pytest.mark.parametrize("name", HOSTED)
def test_a_cut_download_leaves_nothing_and_the_next_is_whole(name, server, capsys):
    folder, server.share = host(name), 0.9
    with pytest.raises(ValueError, match=r"download failed: it ended after [\d,]+ of [\d,]+ bytes"):
        load(name)
    assert not folder.exists()
    assert not list(folder.parent.glob("*.partial"))
    server.share = 1
    capsys.readouterr()
    assert load(name) == load(name, "placed")
    shown = capsys.readouterr()
    assert (shown.out, "Downloading" in shown.err) == ("", True)
    server.requests.clear()
    load(name)
    assert not server.requests


@pytest.mark.parametrize("name", ["tolokers", "paris", "tox21", "mutag"])
def test_a_cut_archive_is_noticed_without_its_size(name, server):
    folder, server.share, server.sized = host(name), 0.9, False
    with pytest.raises(ValueError, match="download failed"):
        load(name)
    assert not folder.exists()
    server.share = 1
    assert load(name) == load(name, "placed")


def test_several_at_once_download_once(server, monkeypatch):
    """The server answers only when the three others have found the folder taken."""
    folder, waiting = host("tolokers"), threading.Semaphore(0)
    monkeypatch.setattr(download, "print", lambda *a, **k: waiting.release(), raising=False)
    server.before = lambda: all(waiting.acquire(timeout=20) for _ in range(3))

    def rank(number):
        download.download(Origin(f"{server.url}/tolokers.npz"), folder, ["tolokers.npz"])
        return (folder / "tolokers.npz").read_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(rank, range(4))) == {(SERVED / "tolokers.npz").read_bytes()}
    assert server.requests == ["/tolokers.npz"]


def test_what_a_killed_download_left_is_cleared_and_a_linked_folder_is_kept(server):
    folder = host("tolokers")
    Path("disk/.big.partial/files").mkdir(parents=True)
    Path("disk/big").mkdir()
    folder.parent.mkdir()
    folder.symlink_to(Path("disk/big").absolute())
    assert load("tolokers") == load("tolokers", "placed")
    assert Path("disk/big/tolokers.npz").exists()
    assert not Path("disk/.big.partial").exists()


def test_a_failed_download_says_which_file_to_put_where(server, cli):
    message = cli("train", "tolokers").stderr
    assert str(Path("data/tolokers/raw/tolokers.npz").absolute()) in message
    assert "404" in message
    assert f"{server.url}/tolokers.npz and put it there" in message


def test_an_archive_without_the_files_is_refused(server):
    raw.write_tu(Path("placed"), "OTHER")
    zipped("MUTAG", "MUTAG")("placed/OTHER/raw")
    with pytest.raises(ValueError, match="it has no MUTAG_A"):
        load("mutag")
    assert not Path("data/MUTAG/raw").exists()


@pytest.mark.parametrize("file", ["tolokers.npz", "notes.txt"])
def test_files_that_were_there_stay_and_the_error_has_the_remedy(file, server):
    (folder := host("tolokers")).mkdir(parents=True)
    (folder / file).write_text("PK")
    with pytest.raises(ValueError, match=r"[Dd]elete"):
        load("tolokers")
    assert (folder / file).read_text() == "PK"
    shutil.rmtree(folder)
    assert load("tolokers") == load("tolokers", "placed")


def test_a_pyg_class_is_built_by_one_process_at_a_time():
    @register_dataset("alone")
    class Alone(list):
        def __init__(self, root):
            with pytest.raises(Timeout):
                FileLock(Path(root, ".classes.lock")).acquire(timeout=0)
            super().__init__(datasets.FakeDataset(10, 4))

    load("alone")
