"""The Jinja templates of every page. Whatever is put into one is escaped, unless it is already `Markup`."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

__all__ = ["Markup", "render", "templates"]

templates = Environment(
    loader=PackageLoader(__name__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters["grouped"] = "{:,}".format
templates.filters["fixed"] = lambda value, places: "-" if value is None else f"{value:.{places}f}"


def render(template: str, /, **values: object) -> Markup:
    """A page, or a part of one."""
    return Markup(templates.get_template(template).render(values))
