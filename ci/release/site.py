"""Builds the manual and an API reference into build/site. Any warning, such as a broken link, is an error."""

import inspect
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from .components import Component, components
from .programs import run, say
from .surface import Item, walk

LINK = re.compile(r"\[([^]]*)\]\((?![a-z]+:|#)([^)#\s]+)[^)]*\)")
SETTINGS = {
    "project": "Keel",
    "html_title": "Keel",
    "root_doc": "index",
    "extensions": "myst_parser",
    "myst_heading_anchors": 3,
    "html_theme": "furo",
    "html_show_copyright": 0,
    "toc_object_entries_show_parents": "hide",
}


def _copy(page: Path, root: Path, source: Path) -> Iterator[str]:
    """Copies a file and all that it links to. Yields the pages among them."""
    relative = page.relative_to(root)
    if (copy := source / relative).exists() or not page.is_file():
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(page, copy)
    if page.suffix == ".md":
        yield relative.with_suffix("").as_posix()
        text = page.read_text()
        copy.write_text(LINK.sub(lambda link: link[1] if (page.parent / link[2]).is_dir() else link[0], text))
        for _, target in LINK.findall(text):
            yield from _copy((page.parent / target).resolve(), root, source)


def _signature(item: Item) -> str:
    """With defaults, but not annotations: most of those name private modules."""
    if not item.detail:
        return ""
    given = inspect.signature(item.value).parameters.values()
    return str(inspect.Signature([one.replace(annotation=one.empty) for one in given if one.name != "self"]))


def _text(item: Item) -> str:
    described = item.kind != "attribute" or inspect.isdatadescriptor(item.value)
    text = inspect.cleandoc(item.value.__doc__ or "") if described else ""
    return f"**Deprecated.** {text}" if item.deprecated else text


def _names(items: list[Item]) -> Iterator[tuple[Item, list[Item]]]:
    """Each name of a module, with its members."""
    starts = [index for index, item in enumerate(items) if item.depth == 1]
    for start, end in zip(starts, [*starts[1:], len(items)], strict=False):
        yield items[start], items[start + 1 : end]


def _described(item: Item, members: list[Item]) -> str:
    """A directive of Sphinx's Python domain. Its fence is longer than any inside it."""
    kinds = {
        "function": ("function", "method"),
        "attribute": ("data", "attribute"),
        "class": ("class", "class"),
    }
    parts = [_text(item), ", ".join(f"`{one.name}`" for one in members if one.kind == "member")]
    parts += [_described(one, []) for one in members if one.kind != "member"]
    fence, kind = "`" * (6 - item.depth), kinds[item.kind][item.depth - 1]
    return "\n\n".join([f"{fence}{{py:{kind}}} {item.name}{_signature(item)}", *filter(None, parts), fence])


def _listed(item: Item, members: list[Item]) -> str:
    """The bindings have thousands of names, which NVIDIA's C documentation explains. A line each will do."""
    inside = ", ".join(one.name for one in members)
    return f"- `{item.name}{item.detail if item.kind == 'function' else ''}`" + (
        f": `{inside}`" if inside else ""
    )


def _reference(component: Component, source: Path) -> Iterator[str]:
    """Writes a page for each public module that has names, and yields its name."""
    modules: list[list[Item]] = []
    for item in walk(f"cuda.{component.name}"):
        modules += [[]] if item.depth == 0 else []
        modules[-1].append(item)
    show = _listed if component.follows_toolkit else _described
    for module, *items in (found for found in modules if len(found) > 1):
        parts = [f"# {module.name}", f"```{{py:module}} {module.name}\n```", _text(module)]
        parts += [show(item, members) for item, members in _names(items)]
        (source / "reference").mkdir(exist_ok=True)
        (source / "reference" / f"{module.name}.md").write_text("\n\n".join(parts) + "\n")
        yield f"reference/{module.name}"


def build(root: Path) -> None:
    source, site = root / "build" / "site-source", root / "build" / "site"
    for folder in (source, site):
        shutil.rmtree(folder, ignore_errors=True)
    starts = [root / "README.md", *sorted(root.glob("docs/*.md"))]
    _, *manual = (page for start in starts for page in _copy(start, root, source))
    reference = [page for component in components(root) for page in _reference(component, source)]
    index = (source / "README.md").rename(source / "index.md")
    with index.open("a") as file:
        for caption, pages in (("Manual", manual), ("API reference", reference)):
            print("", "```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```", sep="\n", file=file)
    for page in source.glob("docs/**/*.md"):
        page.write_text(page.read_text().replace("../README.md", "../index.md"))
    settings = [f"--define={name}={value}" for name, value in SETTINGS.items()]
    run(sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", "--isolated", *settings, source, site)
    say(f"Wrote {site.relative_to(root)}/index.html")
