"""Opening a local page in headless Chromium."""

import base64
import hashlib
import html
import json
import os
import re
import shutil
import subprocess

import pytest

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


def chromium(page, *flags, fragment=""):
    """What Chromium prints for the file `page`, which also decides where its profile goes."""
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None) or pytest.skip("Chromium is not on PATH")
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []  # it refuses to start as root otherwise
    profile = f"--user-data-dir={page.parent / 'profile'}"
    command = [program, *_FLAGS, *sandbox, profile, *flags, page.as_uri() + fragment]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


def drive(page, script, fragment=""):
    """The result of an async function body, run in a copy of the page whose policy admits it too."""
    report = "(result) => document.body.dataset.r = JSON.stringify(result)"
    source = f"(async () => {{ {script} }})().catch(String).then({report})"
    digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
    text = page.read_text("utf-8").replace("script-src ", f"script-src 'sha256-{digest}' ", 1)
    copy = page.with_name("driven.html")
    copy.write_text(text.replace("</body>", f"<script>{source}</script></body>"), "utf-8")
    dom = chromium(copy, "--dump-dom", "--virtual-time-budget=5000", fragment=fragment)
    return json.loads(html.unescape(re.search(r'<body data-r="(.*?)"', dom)[1]))
