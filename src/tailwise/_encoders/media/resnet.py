"""A residual network (He, Zhang, Ren and Sun, 2016), to be trained from scratch."""

from torch import Tensor, nn

DEPTHS = {"resnet10": (1, 1, 1, 1), "resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3), "resnet50": (3, 4, 6, 3)}


def _convolution(d_in: int, d_out: int, size: int, stride: int = 1, gain: float = 1.0) -> nn.Module:
    convolution = nn.Conv2d(d_in, d_out, size, stride, size // 2, bias=False)
    norm = nn.BatchNorm2d(d_out)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out")
    nn.init.constant_(norm.weight, gain)
    return nn.Sequential(convolution, norm)


class _Block(nn.Module):
    def __init__(self, d_in: int, d_out: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        if bottleneck:
            d = d_out // 4
            steps = [_convolution(d_in, d, 1), _convolution(d, d, 3, stride), _convolution(d, d_out, 1, gain=0.1)]
        else:
            steps = [_convolution(d_in, d_out, 3, stride), _convolution(d_out, d_out, 3, gain=0.1)]
        self.path = nn.Sequential(*[part for step in steps for part in (step, nn.ReLU())][:-1])
        self.skip = _convolution(d_in, d_out, 1, stride) if (d_in, stride) != (d_out, 1) else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.path(x) + self.skip(x)).relu()


class ResNet(nn.Module):
    """resnet10 is half as wide as the others, for a CPU."""

    def __init__(self, name: str) -> None:
        super().__init__()
        d = 32 if name == "resnet10" else 64
        bottleneck = name == "resnet50"
        self.stem = nn.Sequential(_convolution(3, d, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.stages = nn.ModuleList()
        width = d * (4 if bottleneck else 1)
        for stage, depth in enumerate(DEPTHS[name]):
            blocks = [_Block(d, width << stage, 2 if stage else 1, bottleneck)]
            d = width << stage
            self.stages.append(nn.Sequential(*blocks, *(_Block(d, d, 1, bottleneck) for _ in range(depth - 1))))

    def forward(self, x: Tensor) -> list[Tensor]:
        """Each stage's feature map."""
        maps = [self.stem(x)]
        for stage in self.stages:
            # Batch statistics need more than one value.
            stage.train(self.training and len(x) * max(maps[-1].shape[2:]) > 2)
            maps.append(stage(maps[-1]))
        return maps[1:]
