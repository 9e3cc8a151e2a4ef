"""Printing what was measured."""

import os
import platform
from collections.abc import Mapping

import psutil


def machine() -> str:
    return (
        f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GB, {platform.system()},"
        f" Python {platform.python_version()}, load {psutil.getloadavg()[0]:.1f}"
    )


def show(title: str, figures: Mapping[str, object]) -> None:
    width = max(map(len, figures))
    print(f"\n{title}")
    for name, figure in figures.items():
        print(f"  {name:{width}}  {figure}")
