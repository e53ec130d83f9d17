"""A description as its readers see it: lines, without markup or HTML comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token

# GitHub's limit. Gitea has none, and Markdown takes seconds a megabyte.
MAX_DESCRIPTION_CHARACTERS = 65_536

_MARKDOWN = MarkdownIt("commonmark")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_TAG = re.compile(r"(</?[a-zA-Z][a-zA-Z0-9-]*(?:\s[^<>]*)?/?>)")
_CITING_TAG = re.compile(r"<(/?)(?:code|pre|tt|kbd|blockquote)\b", re.IGNORECASE)
_BOX = re.compile(r"\[([ xX])\]\s+")


@dataclass(frozen=True)
class Line:
    text: str  # inline code is between backticks, and holds none
    heading: int = 0  # its level
    ticked: bool | None = None  # for an item of a task list
    cited: bool = False  # in a quote or a block of code


def lines(body: str, *, links_as_addresses: bool = False) -> Iterator[Line]:
    tokens = _MARKDOWN.parse(body.removeprefix("\ufeff"))
    quotes = 0
    for index, token in enumerate(tokens):
        if token.type in ("blockquote_open", "blockquote_close"):
            quotes += token.nesting
        elif token.type in ("fence", "code_block"):
            yield from (Line(text, cited=True) for text in _split(token.content))
        elif token.type == "html_block":
            yield from (Line(text, cited=quotes > 0) for text in _split(_html_text(token.content)))
        elif token.type == "inline":
            opener = tokens[index - 1]
            level = int(opener.tag[1]) if opener.type == "heading_open" and not quotes else 0
            box = _BOX.match(token.content) if index > 1 and tokens[index - 2].type == "list_item_open" else None
            for text in _split(_inline_text(token, links_as_addresses)):
                ticked = box[1] != " " if box else None
                yield Line(_BOX.sub("", text, count=1) if box else text, level, ticked, quotes > 0)
                box = None


def _split(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _html_text(html: str) -> str:
    parts = []
    citing = 0
    for piece in _TAG.split(_COMMENT.sub("", html)):
        if _TAG.fullmatch(piece):
            citing = _depth_after(piece, citing)
            parts.append(_tag_text(piece))
        else:
            parts.append(_code(piece) if citing else piece)
    return "".join(parts)


def _inline_text(inline: Token, links_as_addresses: bool) -> str:
    parts = []
    citing = 0
    in_link = False
    for child in inline.children or ():
        if child.type == "html_inline":
            citing = _depth_after(child.content, citing)
            parts.append(_tag_text(child.content))
        elif child.type.endswith("break"):
            parts.append("\n")
        elif citing or child.type == "code_inline":
            parts.append(_code(child.content))
        elif links_as_addresses and child.type in ("link_open", "link_close"):
            in_link = child.type == "link_open"
            parts.append(str(child.attrs.get("href", "")))
        elif not in_link:
            parts.append(child.content or ("image" if child.type == "image" else ""))
    return "".join(parts)


def _depth_after(tag: str, depth: int) -> int:
    citing = _CITING_TAG.match(tag)
    return max(0, depth + (-1 if citing[1] else 1)) if citing else depth


def _tag_text(tag: str) -> str:
    return "\n" if tag.lower().startswith("<br") else "image" if tag.lower().startswith("<img") else ""


def _code(text: str) -> str:
    words = text.replace("`", "'").split()
    return f"`{' '.join(words)}`" if words else ""
