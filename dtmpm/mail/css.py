"""As much of CSS as decides whether text can be seen, as a desktop mail reader applies it."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

Colour = tuple[float, float, float, float]
"""Red, green and blue up to 255, and opacity up to 1."""

Style = Mapping[str, Any]

WINDOW_PIXELS = 1024
FONT_PIXELS = 16.0

_STRING = r""""[^"\n]*+"|'[^'\n]*+'|url\([^()]*+\)"""
_NOISE = re.compile(rf"(?is)/\*.*?(?:\*/|\Z)|<!--|-->|({_STRING})")
_ESCAPE = re.compile(r"(?s)\\(?:([0-9a-f]{1,6})\s?|(.))")
_NUMBER = re.compile(r"(?:calc\(\s*)?([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d{1,2})?)([a-z%]*)(?:\s*\))?")
_COMPONENT = re.compile(r"[^\s,()/]+(?:\([^()]*\))?")
_WIDTH_QUERY = re.compile(r"\(\s*(min|max)-(?:device-)?width\s*:([^()]*)\)")
_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "rem": FONT_PIXELS}
_PIXELS |= dict.fromkeys(("vw", "vh", "vmin", "vmax"), WINDOW_PIXELS / 100)
_EMS = {"em": 1, "ex": 0.5, "ch": 0.5, "%": 0.01}
_FONT_SIZES = dict.fromkeys(("xx-small", "x-small", "small"), "10px") | {"smaller": "83%", "larger": "120%"}
_FONT_SIZES |= dict.fromkeys(("medium", "large", "x-large", "xx-large", "initial"), "16px")
_DISPLAYS = r"none|contents|block|flex|grid|flow-root|list-item|(inline|table)(-[a-z-]+)?"


class Length(NamedTuple):
    pixels: float
    ems: float = 0.0

    def at(self, font_pixels: float) -> float:
        return self.pixels + self.ems * font_pixels


def length(text: str, whole: float | None = WINDOW_PIXELS) -> Length | None:
    """A percentage is of `whole`, or else of the font's size."""
    if not (found := _NUMBER.fullmatch(text.strip())):
        return None
    number, unit = float(found[1]), found[2]
    if unit == "%" and whole:
        return Length(number * whole / 100)
    if unit in _EMS:
        return Length(0, number * _EMS[unit])
    return Length(number * _PIXELS[unit]) if unit in _PIXELS else None


def _share(text: str, whole: float = 1) -> float | None:
    found = length(text, whole)
    return found and min(max(found.pixels, 0), whole)


def colour(text: str) -> Colour | None:
    if text == "transparent":
        return 0, 0, 0, 0
    alpha: float | None = 1.0
    if found := re.fullmatch(r"(rgb|hsl)a?\(([^()]*)\)", text):
        parts = _COMPONENT.findall(found[2].replace("deg", ""))
        alpha = _share(parts.pop()) if len(parts) == 4 else 1.0
        wholes = (255, 255, 255) if found[1] == "rgb" else (360, 100, 100)
        values = list(map(_share, parts, wholes))
        if len(parts) != 3 or None in values:
            return None
        text = ("rgb({:.0f},{:.0f},{:.0f})" if found[1] == "rgb" else "hsl({},{}%,{}%)").format(*values)
    from PIL.ImageColor import getrgb  # Late, as most mail has no colours and `classify` counts every import.

    try:
        red, green, blue, *rest = getrgb(text)
    except ValueError:
        return None
    return None if alpha is None else (red, green, blue, rest[0] / 255 if rest else alpha)


@lru_cache(1024)
def attribute_colour(text: str) -> Colour | None:
    """HTML makes a colour of any text, by taking what is not a hexadecimal digit for 0."""
    if (text := text.strip().lower()[:128]) in ("", "transparent"):
        return None
    if (text.isalpha() or len(text) == 4) and (named := colour(text)):
        return named
    digits = re.sub("[^0-9a-f]", "0", text.removeprefix("#")) or "0"
    size = -(-len(digits) // 3)
    red, green, blue = (int(digits.ljust(3 * size, "0")[at * size :][:size][:2], 16) for at in range(3))
    return red, green, blue, 1


def _keyword(pattern: str) -> Callable[[str], str | None]:
    return lambda text: text if re.fullmatch(pattern, text) else None


def _ink(text: str) -> Colour | str | None:
    return "inherit" if text in ("inherit", "unset", "currentcolor") else colour(text)


def _background(text: str) -> Colour | str | None:
    """Mail readers load no image unasked, so only the colour counts. A gradient gives its first."""
    if "currentcolor" in text:
        return "currentcolor"
    return next(filter(None, map(colour, _COMPONENT.findall(text.replace("gradient(", " ")))), None)


def _font_size(text: str) -> Length | None:
    size = length(_FONT_SIZES.get(text, text), None)
    return size if size and min(size) >= 0 else None


def _font(text: str) -> Length | None:
    parts = (part for part in _COMPONENT.findall(text) if part == "0" or not part.isdigit())  # Not a weight.
    return next(filter(None, map(_font_size, parts)), None)


def _arguments(function: str, text: str) -> list[str]:
    return _COMPONENT.findall(" ".join(re.findall(rf"\b{function}\(([^()]*)\)", text)))


def _farthest(parts: list[str]) -> Length:
    lengths = filter(None, map(length, parts))
    return max(lengths, key=lambda one: abs(one.at(FONT_PIXELS)), default=Length(0))


def _scale(text: str) -> float:
    factors = filter(None, (length(part, 1) for part in _arguments("scale[xy]?", text)))
    return min((abs(factor.pixels) for factor in factors), default=1)


def _is_clipped_away(text: str) -> bool:
    sides = [side.at(FONT_PIXELS) for side in filter(None, map(length, _arguments("rect", text)))]
    if len(sides) == 4:
        return min(sides[2] - sides[0], sides[1] - sides[3]) <= 1
    return bool(re.match(r"inset\(\s*(?:[5-9]\d|100)%|(?:circle|ellipse)\(\s*0[a-z%]*[\s)]", text))


SIZES = ("width", "height", "max-width", "max-height")
_OFFSETS = ("left", "top", "right", "bottom", "margin-left", "margin-top", "text-indent")
# For each property, what it sets and how to read that. None is an invalid value, which sets nothing.
_READERS: dict[str, dict[str, Callable[[str], Any]]] = {
    "display": {"display": _keyword(_DISPLAYS)},
    "visibility": {"visibility": _keyword("visible|hidden|collapse")},
    "content-visibility": {"content-visibility": _keyword("visible|auto|hidden")},
    "position": {"position": _keyword("static|relative|absolute|fixed|sticky")},
    "opacity": {"opacity": _share},
    "filter": {"filter": lambda text: _share([*_arguments("opacity", text), "1"][0])},
    "color": {"color": _ink},
    "-webkit-text-fill-color": {"fill": colour},
    "font-size": {"font-size": _font_size},
    "font": {"font-size": _font},
    "margin": {"margin-left": lambda text: _farthest(text.split())},
    "transform": {
        "scale": _scale,
        "shift": lambda text: _farthest(_arguments("translate(?:[xy]|3d)?", text)),
    },
    **{name: {"scale": _share} for name in ("scale", "zoom")},
    **{name: {"clipped": _is_clipped_away} for name in ("clip", "clip-path")},
    **{f"background{end}": {"background": _background} for end in ("", "-color", "-image")},
    **{
        f"overflow{end}": {"overflow": _keyword("visible|hidden|clip|auto|scroll")}
        for end in ("", "-x", "-y")
    },
    **{name: {name: length} for name in (*SIZES, *_OFFSETS)},
    "line-height": {"line-height": lambda text: length(f"{text}em" if text[-1:].isdigit() else text, None)},
}


def _without_noise(text: str) -> str:
    """Drop comments, and keep the punctuation inside strings from ending a declaration or a rule."""
    return _NOISE.sub(lambda found: re.sub("[;{}]", "", found[1] or " "), text)


def _unescaped(found: re.Match[str]) -> str:
    return found[2] or chr(min(int(found[1], 16), 0x7F))


@lru_cache(4096)
def _declaration(text: str) -> tuple[bool, Style]:
    name, _, value = _ESCAPE.sub(_unescaped, text.lower()).partition(":")
    value, mark, priority = value.partition("!")
    if mark and priority.strip() != "important":
        return False, {}
    values = {key: read(value.strip()) for key, read in _READERS.get(name.strip(), {}).items()}
    return bool(mark), {key: value for key, value in values.items() if value is not None}


def declarations(block: str) -> tuple[Style, Style]:
    """Return the ordinary declarations and the important ones.

    >>> declarations("DISPLAY: n\\\\6f ne; /* ; */ display: bogus; opacity: 50% !important; cursor: wait")
    ({'display': 'none'}, {'opacity': 0.5})
    """
    found: tuple[dict[str, Any], dict[str, Any]] = {}, {}
    for text in _without_noise(block).split(";"):
        is_important, style = _declaration(" ".join(text.split())[:500])
        found[is_important].update(style)
    return found


def is_for_screen(media: str) -> bool:
    return any(all(map(_holds, query.split(" and "))) for query in " ".join(media.lower().split()).split(","))


def _holds(condition: str) -> bool:
    condition = condition.strip().removeprefix("only ")
    if (found := _WIDTH_QUERY.fullmatch(condition)) and (width := length(found[2])):
        return (width.at(FONT_PIXELS) <= WINDOW_PIXELS) == (found[1] == "min")
    return condition in ("", "all", "screen", "not print")


def rules(sheet: str) -> Iterator[tuple[str, tuple[Style, Style]]]:
    """Yield each selector that applies on a screen, with its declarations."""
    opened: list[tuple[str, bool]] = []
    for text, brace in re.findall(r"([^{}]*)([{}]|\Z)", _without_noise(sheet)):
        if brace == "{":
            prelude = text.rpartition(";")[2].strip()
            opened.append((prelude, _applies(prelude) and (not opened or opened[-1][1])))
        elif opened:
            prelude, applies = opened.pop()
            if applies and not prelude.startswith("@") and any(styles := declarations(text)):
                for selector in re.findall(r"(?:\([^()]*+\)|[^,])+", prelude):
                    yield selector.strip(), styles


def _applies(prelude: str) -> bool:
    if prelude[:6].lower() == "@media":
        return is_for_screen(prelude[6:])
    return not prelude.startswith("@") or prelude.lower().startswith(("@supports", "@layer"))


def specificity(selector: str) -> tuple[int, int, int]:
    names = re.findall(r"(?:^|[\s>+~(])[a-zA-Z]", selector)
    return selector.count("#"), sum(map(selector.count, ".[:")), len(names)
