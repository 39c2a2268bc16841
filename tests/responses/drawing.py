"""Default responses to the prompts of the image, SVG and chart maps, and of the imagine pipeline."""

import json

from responses.common import compute_checksum, format_inconsistent_verdict, format_verdict

SVG = '<svg viewBox="0 0 10 10"><rect width="10" height="10" fill="red"/></svg>'
CHART = {"kind": "vertical_bar", "categories": ["=a", "b"], "series": [{"name": "sales", "values": [1, -2]}]}


def format_revised_caption(request):
    return f"A better photograph of thing {compute_checksum(request)}."


def format_image_verdict(request):
    return format_verdict(False, compute_checksum(request) % 9 + 1, caption=format_revised_caption(request))


RESPONDERS = {
    "pictures_compare": format_image_verdict,
    "pictures_compare_paper": format_revised_caption,
    "svg_draw": lambda request: SVG,
    "chart_describe": lambda request: json.dumps(CHART),
    "chart_read": lambda request: json.dumps(CHART),
    "imagine_compare": format_inconsistent_verdict,
}
