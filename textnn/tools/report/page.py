from functools import partial
from pathlib import Path

import jinja2

from textnn.config.training import HIGHER_IS_BETTER
from textnn.config.yaml_text import dump_yaml
from textnn.data.atomic import writing
from textnn.runs.folder import is_report
from textnn.runtime.errors import TextnnError
from textnn.tools.report import charts, emphasis
from textnn.tools.report.contents import Contents
from textnn.tools.report.verdict import verdict


def write_page(contents: Contents, path: Path) -> None:
    if path.is_file() and not is_report(path):
        raise TextnnError(f"{path} exists, and is not a report of textnn's. Choose another --out.")
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("textnn.tools.report", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    pages.filters |= {
        "yaml": dump_yaml,
        "inline": partial(dump_yaml, inline=True),
        "percent": lambda value: f"{value:.1%}" if isinstance(value, int | float) else "",
        "count": "{:,}".format,
        "fixed": lambda value, digits=3: f"{value:,.{digits}f}" if isinstance(value, int | float) else "",
        "number": emphasis.rounded,
    }
    pages.globals |= {"charts": charts, "emphasis": emphasis, "verdict": verdict, "higher_is_better": HIGHER_IS_BETTER}
    page = pages.get_template("page.html").render(vars(contents))
    with writing(path) as file:
        file.write(page.encode())
