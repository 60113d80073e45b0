"""The text and the links that a reader of an HTML part is shown."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from math import comb
from typing import Any, NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from dtmpm.mail import css

MAX_HTML_TAGS = 5_000  # Building the tree of deeply nested tags takes quadratic time.

_LEGIBLE_PIXELS = 4
_LEGIBLE_CONTRAST = 32  # Of 255, in the channel where text and background differ most.
_OFF_SCREEN_PIXELS = 900
_MATCHING_STEPS = 10**8  # For one part's selectors. A single one can take years on a deep tree.
_STEPS_PER_RESULT = 100
_STEPS_PER_SELECTOR = 5_000
_DESCENDANT = re.compile(r"(?<![>+~\s])\s+(?![>+~\s])")
_SEARCH = re.compile(r"(?i)~(?!=)|:(?:has|nth|first-of|last-of|only-of)")

_BLOCKS = (
    "address article aside blockquote br button caption center dd details div dl dt fieldset figcaption "
    "figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol option p pre section summary "
    "table td textarea th tr ul"
)
_UNRENDERED = (
    "audio datalist defs desc head iframe metadata meter noembed noframes progress rp script style template "
    "title video"
)
_DEFAULTS: dict[str | None, css.Style] = {
    **{tag: {"display": "block"} for tag in _BLOCKS.split()},
    **{tag: {"display": "none"} for tag in _UNRENDERED.split()},
    "img": {"display": "inline-block"},
}
_LINK_COLOUR = (0, 0, 238, 1)


class _Look(NamedTuple):
    """What an element passes on to its content. `link` is where a click on that leads."""

    font_pixels: float = css.FONT_PIXELS
    scale: float = 1.0
    ink: css.Colour = (0, 0, 0, 1)
    paper: css.Colour = (255, 255, 255, 1)
    opacity: float = 1.0
    is_visible: bool = True
    link: str = ""

    def under(self, style: css.Style) -> "_Look":
        ink = style.get("fill") or style.get("color", "inherit")
        ink = self.ink if ink == "inherit" else ink
        paper = style.get("background")
        return _Look(
            style["font-size"].at(self.font_pixels) if "font-size" in style else self.font_pixels,
            self.scale * style.get("scale", 1),
            ink,
            _over(ink if paper == "currentcolor" else paper, self.paper) if paper else self.paper,
            self.opacity * style.get("opacity", 1) * style.get("filter", 1),
            style["visibility"] == "visible" if "visibility" in style else self.is_visible,
            style.get("link", self.link),
        )

    @property
    def stands_out(self) -> bool:
        (red, green, blue, alpha), paper = self.ink, self.paper
        contrast = max(abs(red - paper[0]), abs(green - paper[1]), abs(blue - paper[2]))
        return self.is_visible and contrast * alpha * self.opacity >= _LEGIBLE_CONTRAST


def _over(top: css.Colour, bottom: css.Colour) -> css.Colour:
    red, green, blue = (top[at] * top[3] + bottom[at] * (1 - top[3]) for at in range(3))
    return red, green, blue, 1


def shown(html: str) -> tuple[str, list[str]]:
    """Return the text, and the addresses of the links and images.

    >>> shown('<p>Ch<b hidden>x</b>eap <a href="//shop">pills</a><font color=white>agenda</font>')
    ('\\nCheap pills \\n', ['//shop'])
    """
    tree = LexborHTMLParser("<".join(html.split("<", MAX_HTML_TAGS + 1)[: MAX_HTML_TAGS + 1]))
    if tree.root is None:
        return "", []
    ruled, declarations = _ruled(tree, tree.root), cache(css.declarations)
    texts, links = [], []
    pending: list[tuple[LexborNode | str, _Look]] = [(tree.root, _Look())]
    while pending:
        node, look = pending.pop()
        if isinstance(node, str):
            texts.append(node)
        elif (tag := node.tag) == "-text":
            text = node.text_content or ""
            if text.isspace():
                texts.append(text)
            elif look.font_pixels * look.scale >= _LEGIBLE_PIXELS:
                texts.append(text if look.stands_out else " ")  # Faint text still leaves a gap.
                links.append(look.link if look.stands_out else "")
        else:
            attributes, style = node.attributes if tag != "-comment" else {}, _DEFAULTS.get(tag, {})
            if attributes or ruled or tag in ("details", "dialog", "summary"):
                ordinary, important = ruled.get(node.mem_id, ({}, {}))
                own, own_important = declarations(attributes.get("style") or "")
                implied = _implied(tag, attributes)
                if given := {**implied, **ordinary, **own, **important, **own_important}:
                    style, look = {**style, **given}, look.under(given)
            if _is_out_of_sight(style, look.font_pixels):
                continue
            if tag == "img" and look.is_visible:
                links += look.link, attributes.get("src") or ""
            if edges := _edges(style):
                texts.append(edges[0])
                pending.append((edges[1], look))
            pending += [(child, look) for child in node.iter(include_text=True)][::-1]
    return "".join(texts), list(filter(None, dict.fromkeys(links)))


def _edges(style: css.Style) -> str:
    """Inline tags are used to break up words, so only boxes separate them."""
    if "reversed" in style:
        return "\u202e\u202c"
    display = style.get("display", "inline")
    return "" if display in ("inline", "contents") else "  " if display.startswith("inline") else "\n\n"


def _implied(tag: str | None, attributes: Mapping[str, str | None]) -> css.Style:
    """Return the style that an element has by its attributes."""
    style: dict[str, Any] = {}
    if "hidden" in attributes or (tag == "dialog" and "open" not in attributes):
        style["display"] = "none"
    if tag in ("body", "table", "tbody", "tr", "td", "th") and (paper := attributes.get("bgcolor")):
        style["background"] = css.attribute_colour(paper)
    if tag in ("font", "body") and (ink := attributes.get("color" if tag == "font" else "text")):
        style["color"] = css.attribute_colour(ink) or "inherit"
    if tag == "font" and attributes.get("size"):  # The smallest of these can be read.
        style["font-size"] = css.Length(css.FONT_PIXELS)
    elif tag in ("a", "area") and (address := attributes.get("href")):
        style |= {"color": _LINK_COLOUR, "link": address}
    elif tag == "img" and "0" in (attributes.get("width"), attributes.get("height")):
        style["display"] = "none"
    elif tag == "bdo" and (attributes.get("dir") or "").lower() == "rtl":
        style["reversed"] = True
    elif tag == "details" and "open" not in attributes:
        style["visibility"] = "hidden"
    elif tag == "summary":
        style["visibility"] = "visible"
    return style


def _is_out_of_sight(style: css.Style, font_pixels: float) -> bool:
    """Whether nothing inside the element can show, whatever its own style."""
    if style.get("display") == "none" or style.get("content-visibility") == "hidden" or style.get("clipped"):
        return True
    lengths = {name: value.at(font_pixels) for name, value in style.items() if isinstance(value, css.Length)}
    if not lengths:
        return False
    sizes = (lengths.get(name, _LEGIBLE_PIXELS) for name in (*css.SIZES, "line-height"))
    if style.get("overflow", "visible") != "visible" and min(sizes) < _LEGIBLE_PIXELS:
        return True
    shifts = [lengths.get(name, 0) for name in ("margin-left", "margin-top", "text-indent", "shift")]
    if style.get("position", "static") != "static":
        shifts += [lengths.get(name, 0) for name in ("left", "top")]
        shifts += [-lengths.get(name, 0) for name in ("right", "bottom")]
    return min(shifts) <= -_OFF_SCREEN_PIXELS or max(shifts) >= 3 * _OFF_SCREEN_PIXELS


def _ruled(tree: LexborHTMLParser, root: LexborNode) -> dict[int, tuple[dict[str, Any], dict[str, Any]]]:
    """Return the ordinary and the important declarations that the style sheets give each element."""
    sheets = (node for node in tree.tags("style") if css.is_for_screen(node.attributes.get("media") or ""))
    rules = [rule for sheet in sheets for rule in css.rules(sheet.text())]
    if not rules:
        return {}
    ruled: dict[int, tuple[dict[str, Any], dict[str, Any]]] = defaultdict(lambda: ({}, {}))
    (size, depth), steps = _size_and_depth(root), _MATCHING_STEPS
    for selector, styles in sorted(rules, key=lambda rule: css.specificity(rule[0])):
        descents, searches = (min(len(each.findall(selector)), 32) for each in (_DESCENDANT, _SEARCH))
        cost = _STEPS_PER_SELECTOR + len(selector) * size ** (1 + searches) * comb(depth + descents, depth)
        if cost > steps:
            continue
        steps -= cost
        with suppress(SelectolaxError):
            for node in tree.css(selector):
                steps -= _STEPS_PER_RESULT
                for found, style in zip(ruled[node.mem_id], styles, strict=True):
                    found.update(style)
    return ruled


def _size_and_depth(root: LexborNode) -> tuple[int, int]:
    size, depth, level = 0, 0, [root]
    while level:
        size, depth, level = size + len(level), depth + 1, [child for node in level for child in node.iter()]
    return size, depth
