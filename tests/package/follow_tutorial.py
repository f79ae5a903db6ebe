"""Follows the tutorial after its first section, in this folder, with the Callsign on the PATH.

Usage: follow_tutorial.py TUTORIAL. It needs nothing else of the checkout.
"""

import re
import subprocess
import sys
from pathlib import Path

steps = Path(sys.argv[1]).read_text().split("\n## ", 2)[2]
printed, checked = "", 0
for language, code in re.findall(r"^```(\w+)\n(.*?)^```$", steps, re.M | re.S):
    if language == "sh":
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        done = subprocess.run(["bash", "-euc", code], text=True, timeout=300, **streams)
        assert done.returncode == 0, code + done.stdout
        printed += done.stdout
    elif language != "text":
        Path(code.split()[1]).write_text(code)
    for line in code.splitlines() if language == "text" else re.findall("# prints (.*)", code):
        pattern = re.escape(line).replace(re.escape("..."), ".*")
        assert re.search(f"^{pattern}$", printed, re.M), f"{line!r} is not in:\n{printed}"
        checked += 1
assert checked > 0
print("followed the tutorial to its end")
