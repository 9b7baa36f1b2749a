"""A pooling that learns which members of a cluster matter."""

from torch import Tensor, nn

from immpnn import ops
from immpnn.backbones.linear import Linear
from immpnn.hierarchy import Hierarchy
from immpnn.poolings.protocol import register_pooling


@register_pooling("attention")
class Attention(nn.Module):
    """A cluster takes the mean of its members under the softmax of a learnt score."""

    def __init__(self, channels: list[int], shared: bool = False) -> None:
        super().__init__()
        widths = channels[:1] if shared else channels[:-1]
        self.scores = nn.ModuleList(Linear(width, 1, bias=False) for width in widths)

    def forward(self, x: Tensor, hierarchy: Hierarchy, scale: int) -> Tensor:
        members = hierarchy.pools[scale].with_mean(False)
        score = self.scores[min(scale, len(self.scores) - 1)](x)
        weights = ops.attention(score, score.new_zeros(members.shape[0], 1), members, slope=1.0)
        return ops.weighted_aggregate(x, members, weights)
