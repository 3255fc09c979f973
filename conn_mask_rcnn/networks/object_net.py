"""ConnNet: an encoder and a decoder that predict one connectivity cube for the whole image."""

from collections.abc import Sequence

import torch
from fvcore.common.config import CfgNode
from torch import Tensor, nn
from torch.nn import functional as F

from conn_mask_rcnn.connectivity import flip_cube
from conn_mask_rcnn.networks.decoders import Decoder
from conn_mask_rcnn.networks.encoder import Encoder
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.structures import Batch, Links, Logits
from conn_mask_rcnn.registries import DECODER_REGISTRY


class ObjectNet(nn.Module):
    """Salient objects. Its answer has a saliency map and no instances."""

    def __init__(
        self,
        *,
        encoder: Encoder,
        decoder: Decoder,
        links: Links,
        size_multiple: int,
        test_scales: Sequence[float] = (),
    ) -> None:
        """
        Args:
            size_multiple: inputs are padded to a multiple of it, so that the levels line up.
            test_scales: if there are any, inference averages cubes over them and over a flip.
        """
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self.links = links
        self.size_multiple = size_multiple
        self.test_scales = tuple(test_scales)

    @classmethod
    def from_config(cls, cfg: CfgNode, *, pretrained: bool) -> "ObjectNet":
        options = cfg.MODEL.CONNNET
        decoder_class, links = DECODER_REGISTRY.get(options.DECODER), Links.from_config(cfg)
        encoder = Encoder.from_config(cfg, pretrained=pretrained, **decoder_class.ENCODER_OPTIONS)
        scales = (1.0,) if options.CANVAS else cfg.TEST.AUG.SCALES
        return cls(
            encoder=encoder,
            decoder=decoder_class.from_config(cfg, encoder, len(links)),
            links=links,
            size_multiple=options.CANVAS or max(encoder.strides),
            test_scales=scales if cfg.TEST.AUG.ENABLED else (),
        )

    def forward(self, images: Tensor, min_score: Tensor | None = None) -> Logits:
        """`images` is (N, 3, H, W) RGB from 0 to 255. There are no instances to score."""
        cube = self._averaged_cube(images) if self.test_scales else self.cube(images)
        return Logits(self.links.decode(cube))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        cube = self.cube(batch.images)
        return {"loss_connectivity": self.links.loss(cube, batch.labels != 0).mean()}

    def cube(self, images: Tensor) -> Tensor:
        """(N, 3, H, W) RGB from 0 to 255, to (N, C, H, W) logits."""
        return self.cube_and_features(images)[0]

    def cube_and_features(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The cube, and the encoder's levels that it comes from."""
        height, width = images.shape[-2:]
        padded_height, padded_width = (
            (side + self.size_multiple - 1) // self.size_multiple * self.size_multiple
            for side in (height, width)
        )
        padding = (padded_width - width, padded_height - height)
        pixels = F.pad(self.encoder.normalize(images), (0, padding[0], 0, padding[1]))
        cube = self.decoder(features := self.encoder(pixels), pixels)
        if cube.shape[-1] != padded_width:
            cube = resize(cube, (padded_height, padded_width))
        return F.pad(cube, (0, -padding[0], 0, -padding[1])), features

    def _averaged_cube(self, images: Tensor) -> Tensor:
        """The paper's test-time augmentation: the mean probability of each link, as a logit."""
        size = images.shape[-2:]
        both_ways = torch.cat([images, images.flip(-1)])
        total = images.new_zeros(())
        for scale in self.test_scales:
            scaled_size = [max(1, round(side * scale)) for side in size]
            cubes = self.cube(resize(both_ways, scaled_size, antialias=True))
            plain, mirrored = resize(cubes.float().sigmoid(), size).chunk(2)
            total = total + plain + flip_cube(mirrored, self.links.neighborhood)
        return torch.logit(total / (2 * len(self.test_scales)), eps=1e-6)
