#!/usr/bin/env python
"""Train the matte networks on DUTS-TR, and write them into the package."""

import argparse
from pathlib import Path

from conn_mask_rcnn.matting.export import write_matte_networks
from conn_mask_rcnn.matting.training import train_matte_networks
from conn_mask_rcnn.media.listing import list_images

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("masks", type=Path)
    parser.add_argument("--steps", type=int, default=7_000)
    parser.add_argument("--checkpoint", type=Path, default=Path("output/matte.pt"))
    args = parser.parse_args()
    pairs = [(photo, args.masks / f"{photo.stem}.png") for photo in list_images(args.images)]
    args.checkpoint.parent.mkdir(parents=True, exist_ok=True)
    write_matte_networks(train_matte_networks(pairs, args.steps, args.checkpoint))
