"""City-Networks (Liang et al., 2025)."""

from pathlib import Path
from tempfile import TemporaryDirectory

from torch_geometric.datasets import CityNetwork

from immpnn.data.download import Origin
from immpnn.data.infer import infer_splits, standardise
from immpnn.data.protocol import Splits, register_family
from immpnn.data.raw import open_dataset


class City(CityNetwork):
    """The archive is the raw file. It is unpacked elsewhere, since `root` may be read-only."""

    @property
    def raw_file_names(self) -> str:
        return f"{self.name}.tar.gz"

    def process(self) -> None:
        self.download_path = self.raw_paths[0]
        root = self.root  # type: ignore[has-type]
        with TemporaryDirectory() as self.root:
            try:
                super().process()
            finally:
                self.root = root


@register_family("paris", "shanghai", "los-angeles", "london")
def city(name: str, root: Path, split: int) -> Splits:
    """Classify the junctions of a road network by their eccentricity."""
    name = "la" if name == "los-angeles" else name
    graphs = open_dataset(City, Origin(f"{City.url}{name}.tar.gz"), root=str(root), name=name)
    return standardise(infer_splits(graphs, split, "multiclass"), "x")
