"""The results as JSON and Markdown, in files that are named by the hardware."""

import json
import platform
import re
import sys
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tabulate import tabulate

from conn_mask_rcnn.benchmark.rows import Row
from conn_mask_rcnn.ownership import WrittenFiles
from conn_mask_rcnn.parallel import core_count

_COLUMNS = ("Row", "Ours", "Peer", "Result", "Peak memory", "Note")
_LEGEND = """\
Times of Python calls are medians of rounds in which the contenders take turns. Peak memory (ours /
the peer's) is a command's resident memory, or what a Python call adds on the GPU."""


def describe_hardware(device: str) -> dict[str, str]:
    hardware = {"cpu": _processor_name(), "cores": f"{core_count()} cores"}
    if device != "cpu":
        import torch

        hardware["gpu"] = torch.cuda.get_device_name(device)
    return hardware


def _processor_name() -> str:
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return re.sub(r"\((R|TM)\)", "", match[1])
    return platform.processor() or platform.machine()


class Report:
    """A run replaces the groups that it measures, and keeps those of earlier runs."""

    def __init__(self, folder: Path, hardware: dict[str, str]) -> None:
        stem = "-".join(re.findall(r"[a-z0-9]+", " ".join(hardware.values()).lower()))
        self.json, self.markdown = folder / f"{stem}.json", folder / f"{stem}.md"
        self.hardware = hardware
        self.groups: dict[str, Any] = {}
        WrittenFiles().check(self.json, self.markdown)
        if self.json.exists():
            self.groups = json.loads(self.json.read_bytes())["groups"]

    def add(self, group: str, rows: list[Row], command: str) -> str:
        """Save a group's rows, and return them as a table."""
        records = list(map(asdict, rows))
        self.groups[group] = {"command": command, "rows": records}
        software = {name: version(name) for name in ("torch", "onnxruntime")}
        software["python"] = sys.version.split()[0]
        content = {"hardware": self.hardware, "software": software, "groups": self.groups}
        commands = dict.fromkeys(group["command"] for group in self.groups.values())
        paragraphs = [
            f"# Benchmark: {', '.join(self.hardware.values())}",
            ", ".join(f"{name} {number}" for name, number in software.items()),
            "\n".join(["```", *commands, "```"]),
            _table([row for group in self.groups.values() for row in group["rows"]]),
            _LEGEND,
        ]
        texts = json.dumps(content, indent=2), "\n\n".join(paragraphs)
        WrittenFiles().write({self.json: f"{texts[0]}\n", self.markdown: f"{texts[1]}\n"})
        return _table(records)


def _table(records: list[dict[str, Any]]) -> str:
    return tabulate(map(_cells, records), _COLUMNS, "github", disable_numparse=True)


def _cells(row: dict[str, Any]) -> list[str]:
    readings = row["ours"], row["peer"]
    peaks = [r["peak_bytes"] / 1e6 for r in readings if r and r["peak_bytes"] is not None]
    return [
        row["name"],
        *(f"{r['label']}: {_amount(r['value'], r['unit'])}" if r else "" for r in readings),
        "not measured" if row["figure"] is None else _amount(row["figure"], row["unit"]),
        " / ".join(f"{peak:,.0f} MB" for peak in peaks),
        " ".join(row["note"].replace("|", "/").split()),
    ]


def _amount(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{number}{unit}" if unit.startswith(("x", "%")) else f"{number} {unit}".strip()
