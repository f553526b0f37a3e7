"""The templates of all pages. A page is one file, with no scripts and nothing to fetch."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from mnist_lit.report.terminal import percent


@cache
def template(name: str) -> Template:
    templates = Environment(
        loader=PackageLoader("mnist_lit.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": percent, "thousands": "{:,}".format}
    return templates.get_template(name)


def for_notebook(page: str) -> str:
    """A page's body, which holds its style and keeps it from the notebook's own."""
    return page[page.index("<body") : page.rindex("</body>")].partition(">")[2]
