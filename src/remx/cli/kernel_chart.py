"""The picture of `remx explain`: a bar for each kernel, in running order."""

from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from remx.text import common_prefix, printable

_WIDTH, _TOP, _ROW, _BARS, _LONGEST_BAR, _LABEL_WIDTH = 1180, 96, 20, 640, 300, 80
_KEY = {"multiplying at the peak": "#1f5fa8", "rest of a product": "#9cc3ec", "other": "#e8a33d"}
_AT_PEAK, _PRODUCT, _OTHER = _KEY.values()


def label(kernel: dict[str, Any], width: int) -> str:
    """The names of the fused nodes. A prefix that they share is written once."""
    names = list(dict.fromkeys(printable(origin["name"]) for origin in kernel["operators"]))
    prefix = common_prefix(names)
    prefix = prefix[: prefix.rfind("_") + 1] if len(names) > 1 else ""
    text = " + ".join(name[len(prefix) :] for name in names) or "(copy)"
    text = f"{prefix}{{{text}}}" if prefix else text
    return text if len(text) <= width else f"{text[: width // 2 - 2]}...{text[1 - width // 2 :]}"


def chart(title: str, headline: str, kernels: Sequence[dict[str, Any]]) -> bytes:
    height = _TOP + _ROW * (len(kernels) + 1)
    size = {"width": str(_WIDTH), "height": str(height)}
    style = {"font-family": "monospace", "font-size": "12", "fill": "#222"}
    root = ElementTree.Element("svg", {"xmlns": "http://www.w3.org/2000/svg"} | size | style)

    def add(parent: Any, tag: str, text: str | None = None, **attributes: Any) -> Any:
        named = {key.replace("_", "-"): str(value) for key, value in attributes.items()}
        element = ElementTree.SubElement(parent, tag, named)
        element.text = text and printable(text)
        return element

    def figures(parent: Any, y: int, *texts: str, **style: str) -> None:
        for x, text in zip((_WIDTH - 165, _WIDTH - 90, _WIDTH - 16), texts):
            add(parent, "text", text, x=x, y=y, text_anchor="end", **style)

    add(root, "rect", fill="white", **size)
    add(root, "text", title, x=12, y=24, font_size=16, font_weight="bold")
    add(root, "text", headline, x=12, y=44)
    for number, (meaning, colour) in enumerate(_KEY.items()):
        add(root, "rect", x=12 + 220 * number, y=55, width=12, height=12, fill=colour)
        add(root, "text", meaning, x=30 + 220 * number, y=65)
    for x, text in ((44, "fused operators"), (_BARS, "time")):
        add(root, "text", text, x=x, y=_TOP - 6, font_weight="bold")
    figures(root, _TOP - 6, "ms", "of peak", "MB", font_weight="bold")

    longest = max((kernel["milliseconds"] for kernel in kernels), default=1)
    for number, kernel in enumerate(kernels):
        row, y, peak = add(root, "g"), _TOP + _ROW * number, kernel["share_of_peak"]
        nodes = ", ".join(f"{x['name']} ({x['operator']})" for x in kernel["operators"])
        add(row, "title", f"{nodes}: {kernel['code']}")
        add(row, "rect", y=y, width=_WIDTH, height=_ROW, fill="white" if number % 2 else "#f3f4f6")
        add(row, "text", str(number + 1), x=34, y=y + 14, text_anchor="end", fill="#777")
        add(row, "text", label(kernel, _LABEL_WIDTH), x=44, y=y + 14)
        length = max(_LONGEST_BAR * kernel["milliseconds"] / longest, 1)
        parts = [(1, _OTHER)] if peak is None else [(1, _PRODUCT), (min(peak, 1), _AT_PEAK)]
        for share, colour in parts:
            add(
                row, "rect", x=_BARS, y=y + 3, width=f"{length * share:.1f}", height=14, fill=colour
            )
        time, megabytes = f"{kernel['milliseconds']:.3f}", f"{kernel['bytes'] / 1e6:.2f}"
        figures(row, y + 14, time, "" if peak is None else f"{peak:.0%}", megabytes)
    return ElementTree.tostring(root, "utf-8")
