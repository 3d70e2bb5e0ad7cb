"""Makes pages of the files at the project's root, and plain names of links to source files."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "contributing.md", "CHANGELOG.md": "changelog.md"}
WRAPPING_TABLES = ".wy-table-responsive table td, .wy-table-responsive table th { white-space: normal }"


def on_files(files, config):
    for source, page in PAGES.items():
        text = re.sub(r"\]\((?!http|#)", "](../", (ROOT / source).read_text("utf-8")).replace("](../docs/", "](")
        files.append(File.generated(config, page, content=text))
    files.append(File.generated(config, "site.css", content=WRAPPING_TABLES))
    return files


def on_page_markdown(markdown, **context):
    def outside(link):
        return f"[{link[1]}]({PAGES[link[2]]})" if link[2] in PAGES else f"{link[1]} (`{link[2]}`)"

    return re.sub(r"\[([^\[\]]+)\]\(\.\./([^)]+)\)", outside, markdown).replace("```yml", "```yaml")
