"""Reads the data in a dump's page. It does not import forebay, so the preload tests use it too."""

import json
import re
from pathlib import Path


def first_site(page):
    """The frames that stand for the first holder, outermost first. Compiled code's caller is among them."""
    data = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', Path(page).read_text(), re.S)[1])
    stack = data["stacks"][str(data["holders"]["sites"][0]["tag"][1])]
    return [frame[1:] for frame in stack.split("\n") if frame.startswith("*")]
