"""Whether an open page can be read: on a phone and a desktop, in light and in dark mode."""

import base64
import io
import re

import numpy as np
from PIL import Image

SMALLEST_TEXT = 10
"""In pixels."""

# A matrix cannot become cards, so it alone may scroll sideways.
_CUT_OFF = """() => [...document.querySelectorAll("body *:not(thead *, .matrix, .matrix *, svg *, option)")]
    .filter((one) => {
        const box = one.getBoundingClientRect();
        const spills = one.matches("td, p, pre, dd, h1, h2") && one.scrollWidth > one.clientWidth + 1;
        return box.width > 0 && (box.right > innerWidth + 0.5 || box.left < -0.5 || spills);
    })
    .map((one) => one.outerHTML.slice(0, 120))"""

# WCAG's contrast ratio. A canvas blends each text's backgrounds, in whatever notation they are given.
_CONTRASTS = """() => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const known = new Map();
    const luminance = (colours) => {
        if (!known.has(`${colours}`)) {
            for (pen.fillStyle of ["white", ...colours]) pen.fillRect(0, 0, 1, 1);
            const bytes = [...pen.getImageData(0, 0, 1, 1).data];
            const [r, g, b] = bytes.map((byte) => ((byte / 255 + 0.055) / 1.055) ** 2.4);
            known.set(`${colours}`, 0.2126 * r + 0.7152 * g + 0.0722 * b);
        }
        return known.get(`${colours}`);
    };
    const behind = (one) => one ? [...behind(one.parentElement), getComputedStyle(one).backgroundColor] : [];
    const hasText = (one) => one.matches("input") || [...one.childNodes].some((node) => node.data?.trim());
    const faint = [...document.querySelectorAll("body *")].filter((one) => {
        if (!hasText(one) || !one.checkVisibility()) return false;
        const both = [luminance(behind(one)), luminance([getComputedStyle(one).color])];
        return (Math.max(...both) + 0.05) / (Math.min(...both) + 0.05) < 4.5;
    });
    return [luminance(behind(document.body)), faint.map((one) => one.outerHTML.slice(0, 120))];
}"""

_CHARTS = """async () => {
    await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
    await Promise.all([...document.images].map((image) => image.decode()));
    return [...document.images].map((image) => [image.currentSrc, image.clientWidth]);
}"""


def assert_readable(page):
    page.evaluate("document.querySelectorAll('details').forEach((fold) => (fold.open = true))")
    for width, scheme in ((390, "dark"), (1280, "light")):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=scheme)
        where = f"{page.url} at {width} px, {scheme}"
        for uri, pixels in page.evaluate(_CHARTS):
            svg = svg_of(uri)
            scale = pixels / float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1])
            sizes = [scale * float(size) for size in re.findall(r"font(?:-size)?: ([\d.]+)px", svg)]
            assert min(sizes) >= SMALLEST_TEXT, f"{where}: a chart's text is {min(sizes):.1f} px"
        assert not (cut := page.evaluate(_CUT_OFF)), f"{where}: cut off: {cut}"
        paper, faint = page.evaluate(_CONTRASTS)
        assert (paper < 0.1) == (scheme == "dark"), f"{where}: the background"
        assert not faint, f"{where}: too faint: {faint}"
        if page.locator("img").count():
            pixels = np.asarray(Image.open(io.BytesIO(page.locator("img").first.screenshot())).convert("L"))
            assert (np.median(pixels) < 60) == (scheme == "dark"), where
            paper = pixels.min() if scheme == "dark" else pixels.max()
            assert abs(np.median(pixels) - paper) < 10, f"{where}: a chart's text is in the other scheme"


def svg_of(uri):
    return base64.b64decode(uri.partition(",")[2]).decode()
