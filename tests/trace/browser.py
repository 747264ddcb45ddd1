"""Opens a page in real Chromium. A program that imports this exits with 77 where there is none."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BROWSER = next(
    filter(None, map(shutil.which, ["chromium-headless-shell", "chromium", "google-chrome"])), None
)
os.environ.update(DBUS_SYSTEM_BUS_ADDRESS="disabled:", DBUS_SESSION_BUS_ADDRESS="disabled:")
if not BROWSER:
    print("The page's tests need Chromium.")
    sys.exit(77)

ERROR_TRAP = "<script>const errors = []; onerror = message => errors.push(message);</script>"
PROBE = """<script>{
const all = selector => [...document.querySelectorAll(selector)];
const cells = selector =>
    all(selector + " tr").slice(1).map(row => [...row.cells].map(cell => cell.textContent));
const seen = {title: document.title, elements: all("*").length, errors,
              foreign: all("img, [onerror], [src], [href]").length, scripts: all("script").length};
%s
document.body.innerHTML = "<pre id=seen></pre>";
document.getElementById("seen").textContent = JSON.stringify(seen);
}</script>"""


def look_at(text, script):
    """Runs the script after the page's own, and returns what it put in `seen`. The page must raise no error,
    and no text in it may have become an element."""
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.html")
        page.write_text(text.replace("<body>", "<body>" + ERROR_TRAP, 1) + PROBE % script)
        browser = [BROWSER, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        browser += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}/profile"]
        shown = subprocess.run(
            [*browser, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=60
        )
    found = re.search(r'<pre id="seen">(.*)</pre>', shown.stdout, re.DOTALL)
    assert found, shown.stderr[-2000:]
    seen = json.loads(html.unescape(found[1]))
    assert (seen["errors"], seen["foreign"], seen["scripts"]) == ([], 0, 4), seen
    return seen
