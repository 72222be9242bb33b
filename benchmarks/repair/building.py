"""Builds the posts with a generator and a theme. Each post gets the address /posts/SLUG/."""

import json
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.repair.content import AUTHORS, PER_PAGE, SITE_NAME, Post, posts

ADDRESS = "https://kitchen.example/"  # replaced by the server's own when a page is served

_HERE = Path(__file__).parent
_WELCOME = "Notes from a small kitchen by the sea."


@dataclass(frozen=True)
class Theme:
    name: str  # GENERATOR/THEME
    settings: dict[str, Any]  # what its own instructions tell a user to set
    config: dict[str, Any] | None  # None if sites only switch to it
    is_held_out: bool

    @property
    def generator(self) -> str:
        return self.name.partition("/")[0]

    @property
    def short_name(self) -> str:
        return self.name.partition("/")[2]


def themes() -> list[Theme]:
    listed = json.loads((_HERE / "themes.json").read_text())
    return [
        Theme(name, each.get("settings", {}), each.get("config"), each.get("held_out", False))
        for name, each in listed.items()
    ]


def built(theme: Theme, tools: Path) -> Path:
    """Return the folder of the theme's pages, which are built once and kept in `tools`."""
    site = tools / "sites" / theme.name
    if not site.exists():
        with TemporaryDirectory(dir=tools) as name:
            folder = Path(name)
            command = _GENERATORS[theme.generator](theme, folder, tools)
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode or not (folder / "out/index.html").exists():
                raise RuntimeError(f"{theme.name} cannot be built:\n{done.stdout}{done.stderr}")
            for page in (folder / "out").rglob("*.html"):
                _write(folder / "pages" / page.relative_to(folder / "out"), page.read_text())
            site.parent.mkdir(parents=True, exist_ok=True)
            (folder / "pages").rename(site)
    return site


def _write(file: Path, *parts: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n\n".join(parts) + "\n")


def _python_settings(settings: dict[str, Any]) -> str:
    return "\n".join(f"{key} = {value!r}" for key, value in settings.items())


def _details(post: Post) -> dict[str, str]:
    return {
        "title": post.title,
        "slug": post.slug,
        "date": f"{post.day} 12:00",
        "author": post.author,
        "category": post.category,
        "tags": ", ".join(post.tags),
    }


def _pelican(theme: Theme, folder: Path, tools: Path) -> list[str | Path]:
    for post in posts():
        details = _details(post) | {"summary": post.paragraphs[0]}
        head = "\n".join(f"{key}: {value}" for key, value in details.items())
        _write(folder / f"content/{post.slug}.md", head, *post.paragraphs)
    packages = next((tools / "venv/lib").glob("*/site-packages"))
    settings = {
        "SITENAME": SITE_NAME,
        "AUTHOR": AUTHORS[0],
        "TIMEZONE": "UTC",
        "DEFAULT_PAGINATION": PER_PAGE,
        "ARTICLE_URL": "posts/{slug}/",
        "ARTICLE_SAVE_AS": "posts/{slug}/index.html",
        "PLUGINS": [],
        **theme.settings,
        "THEME": str(packages / theme.settings["THEME"]),
    }
    _write(folder / "conf.py", _python_settings(settings), theme.settings.get("code", ""))
    return [tools / "venv/bin/pelican", "content", "-s", "conf.py", "-o", "out"]


def _nikola(theme: Theme, folder: Path, tools: Path) -> list[str | Path]:
    for post in posts():
        head = "\n".join(f".. {key}: {value}" for key, value in _details(post).items())
        first, *rest = post.paragraphs
        _write(folder / f"posts/{post.slug}.rst", head, first, ".. TEASER_END", *rest)
    settings = {
        "BLOG_TITLE": SITE_NAME,
        "BLOG_AUTHOR": AUTHORS[0],
        "SITE_URL": ADDRESS,
        "THEME": theme.short_name,
        "POSTS": (("posts/*.rst", "posts", "post.tmpl"),),
        "COMPILERS": {"rest": [".rst"]},
        "INDEX_DISPLAY_POST_COUNT": PER_PAGE,
        "INDEX_TEASERS": True,
        "COMMENT_SYSTEM": "",
        "OUTPUT_FOLDER": "out",
    }
    _write(folder / "conf.py", _python_settings(settings | theme.settings))
    return [tools / "venv/bin/nikola", "build"]


def _hexo(theme: Theme, folder: Path, tools: Path) -> list[str | Path]:
    for post in posts():
        details = {**_details(post), "tags": post.tags, "date": f"{post.day} 12:00:00"}
        head = "\n".join(f"{key}: {json.dumps(value)}" for key, value in details.items())
        first, *rest = post.paragraphs
        file = folder / f"source/_posts/{post.slug}.md"
        _write(file, f"---\n{head}\n---", first, "<!-- more -->", *rest)
    settings = {
        "title": SITE_NAME,
        "author": AUTHORS[0],
        "language": "en",
        "url": ADDRESS.rstrip("/"),
        "permalink": "posts/:title/",
        "updated_option": "date",
        "index_generator": {"per_page": PER_PAGE, "order_by": "-date"},
        "theme": theme.short_name,
        "theme_config": theme.settings,
    }
    _write(folder / "_config.yml", json.dumps(settings))
    shutil.copy(tools / "package.json", folder)
    (folder / "node_modules").symlink_to(tools / "node_modules")
    return ["node", _HERE / "hexo.js"]


def _sphinx(theme: Theme, folder: Path, tools: Path) -> list[str | Path]:
    for post in posts():
        heading = f"{post.title}\n{'=' * len(post.title)}"
        tags = "Tags: " + ", ".join(f"*{tag}*" for tag in post.tags)
        method = ("Method\n------", *post.paragraphs)
        _write(folder / f"posts/{post.slug}.rst", heading, post.byline, tags, *method)
    contents = "\n".join(f"   posts/{post.slug}" for post in posts())
    tree = ".. toctree::\n   :maxdepth: 1"
    _write(folder / "index.rst", "Recipes\n=======", _WELCOME, tree, contents)
    settings = {"project": SITE_NAME, "author": AUTHORS[0], "html_theme": theme.short_name}
    _write(folder / "conf.py", _python_settings(settings | theme.settings))
    return [tools / "venv/bin/sphinx-build", "-q", "-b", "dirhtml", ".", "out"]


def _mkdocs(theme: Theme, folder: Path, tools: Path) -> list[str | Path]:
    for post in posts():
        tags = "Tags: " + ", ".join(f"*{tag}*" for tag in post.tags)
        parts = (f"# {post.title}", post.byline, tags, "## Method", *post.paragraphs)
        _write(folder / f"docs/posts/{post.slug}.md", *parts)
    contents = "\n".join(f"- [{post.title}](posts/{post.slug}.md)" for post in posts())
    _write(folder / "docs/index.md", "# Recipes", _WELCOME, contents)
    settings = {
        "site_name": SITE_NAME,
        "site_author": AUTHORS[0],
        "theme": {"name": theme.short_name},
        "markdown_extensions": [{"toc": {"permalink": True}}],
    }
    _write(folder / "mkdocs.yml", json.dumps(settings | theme.settings))
    return [tools / "venv/bin/mkdocs", "build", "-q", "-d", "out"]


_GENERATORS: dict[str, Callable[[Theme, Path, Path], list[str | Path]]] = {
    "pelican": _pelican,
    "nikola": _nikola,
    "hexo": _hexo,
    "sphinx": _sphinx,
    "mkdocs": _mkdocs,
}
