"""Reads the manual's pages into code blocks and prose. docs/developing.md describes the markers."""

import re
from dataclasses import dataclass
from pathlib import Path

BLOCK = re.compile(
    r"^(?: *<!-- (?P<marker>[a-z ]+): (?P<value>[^\n]*) -->\n)?"
    r" *(?P<fence>```|~~~)(?P<language>[^\n]*)\n(?P<code>.*?)^ *(?P=fence)$",
    re.MULTILINE | re.DOTALL,
)

# The markers that a block of each language may have. "" stands for none.
MARKERS = {
    "cpp": {"", "in", "file"},
    "c": {"in", "file"},
    "cmake": {"", "not run"},
    "json": {"file"},
    "sh": {"", "not run"},
    "python": {"not run"},
    "text": {""},
}


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    code: str
    marker: str
    value: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


def blocks_of(page: Path) -> list[Block]:
    """Refuses a block that no test would cover."""
    text = page.read_text(encoding="utf-8")
    blocks = []
    for match in BLOCK.finditer(text):
        line = text.count("\n", 0, match.start("code")) + 1
        block = Block(
            page, line, match["language"], match["code"], match["marker"] or "", match["value"] or ""
        )
        if block.language not in MARKERS:
            raise ValueError(f"{block}: the language must be one of {sorted(MARKERS)}")
        if block.marker not in MARKERS[block.language]:
            raise ValueError(f"{block}: the marker must be one of {sorted(MARKERS[block.language])}")
        blocks.append(block)
    if stray := re.search(r"```|~~~|\n\n {4,}\S", prose_of(page)):
        raise ValueError(f"{page}: {stray[0]!r} begins code that is not a whole fenced block")
    return blocks


def prose_of(page: Path) -> str:
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def source_of(blocks: list[Block]) -> str:
    """One C or C++ file. In C++ each page is a namespace, so a block sees those before it on its page."""
    includes: list[str] = []
    text = ""
    for block in blocks:
        include = re.compile(r"^#include .*", re.MULTILINE)
        includes += include.findall(block.code)
        code = f'\n#line {block.line} "{block.page}"\n{include.sub("", block.code)}'
        if block.marker == "in":
            code = f"{block.value} {{{code}}}\n"
        if block.language == "cpp":
            name = re.sub(r"\W", "_", block.page.stem)
            code = f"namespace page_{name} {{\nusing namespace weft;\n{code}}}\n"
        text += code
    return "\n".join([*includes, text])
