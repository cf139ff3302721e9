"""Plots, which `motes plot` draws with the code of the web page."""

import html
import json
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import _binary


@dataclass(frozen=True)
class Plot:
    """A page of plots that needs no server and no network."""

    html: str = field(repr=False)

    @classmethod
    def of(cls, result: dict[str, Any], job: dict[str, Any]) -> "Plot":
        with tempfile.TemporaryDirectory() as folder:
            result_file, job_file, page = (Path(folder, name) for name in ("result.json", "job.json", "plot.html"))
            result_file.write_text(json.dumps(result))
            job_file.write_text(json.dumps(job))
            _binary.run("plot", str(result_file), "--job", str(job_file), "--title", job["task"], "--output", str(page))
            return cls(page.read_text(encoding="utf-8"))

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            '<iframe title="Plots" sandbox="allow-scripts allow-downloads"'
            f' style="width: 100%; height: 720px; border: 0; resize: vertical" srcdoc="{html.escape(self.html)}">'
            "</iframe>"
        )
