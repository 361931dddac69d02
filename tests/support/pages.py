"""Runs the examples on a page of the docs.

Its `python` and `console` blocks run in order. Lines shown under a command must be in its output; `...`
stands for any. A block whose first line is a comment with a file's name is saved as that file.
"""

import re
import subprocess
import sys

# What follows this line on a page is run by tests/test_vendor.py, and not by tests/test_docs.py.
NEEDS_PYTORCH = "<!-- The examples below need PyTorch: .ci/vendor runs them. -->"


def blocks(page):
    """The language and the text of each block to run, in the Markdown `page`."""
    return re.findall(r"^```(python|console|toml(?=\n# ))\n(.*?)^```", page, re.S | re.M)


def run_examples(page, folder, environment):
    """Run the blocks of the Markdown `page` in `folder`, and assert that they do what it shows."""
    options = {"cwd": folder, "env": environment, "text": True, "stdout": -1, "stderr": subprocess.STDOUT}
    code = ""
    for kind, text in blocks(page):
        if file := re.match(r"# (\w+\.(py|toml))\n", text):
            (folder / file[1]).write_text(text)
        elif kind == "python":
            code += text
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
            done = subprocess.run(["bash", "-c", command], **options)
            status = re.search(r"# status (\d+)$", command)
            assert done.returncode == (int(status[1]) if status else 0), f"{command}\n{done.stdout}"
            printed = " ".join(done.stdout.split())
            for part in re.split(r"\n|\.\.\.", shown):
                assert " ".join(part.split()) in printed, f"{command}\n{done.stdout}"
    done = subprocess.run([sys.executable, "-c", code], **options)
    assert done.returncode == 0, done.stdout
