"""Create a conda environment from environment.yml on a machine that has no conda."""

import asyncio
import subprocess
import sys
from pathlib import Path

import yaml
from rattler import VirtualPackage, install, solve

# Detectron2 is compiled against these, so pip must fail rather than replace one. By conda's names.
_HELD = {"pytorch": "torch", "torchvision": "torchvision", "numpy": "numpy"}


async def create_environment(definition: Path, prefix: Path) -> None:
    environment = yaml.safe_load(definition.read_text(encoding="utf-8"))
    *conda_specs, pip_section = environment["dependencies"]
    print(f"Installing {', '.join(conda_specs)} into {prefix}", flush=True)
    records = await solve(
        environment["channels"], conda_specs, virtual_packages=VirtualPackage.detect()
    )
    await install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())
    pip_arguments = [word for line in pip_section["pip"] for word in line.split()]
    versions = {record.name.normalized: record.version for record in records}
    pip_arguments += [f"{name}=={versions[conda_name]}" for conda_name, name in _HELD.items()]
    pip_install = [str(prefix / "bin" / "python"), "-m", "pip", "install", "--quiet"]
    # Detectron2 lists a code formatter that conda-forge leaves out, which pip would call an ERROR.
    pip_arguments.append("--no-warn-conflicts")
    subprocess.run(pip_install + pip_arguments, check=True, cwd=definition.parent)


if __name__ == "__main__":
    asyncio.run(create_environment(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()))
