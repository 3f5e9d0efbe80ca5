"""Research a prospect, and save an email to them as a draft."""

import os
import shutil
import tempfile
from pathlib import Path

import honed

os.chdir(shutil.copytree(Path(__file__).parent, tempfile.mkdtemp(prefix="sales-"), dirs_exist_ok=True))
agent = honed.load(honed.compile("sales.yaml").ref)

print(agent(request="Research Fictional Hotels and draft an email to them").answer)
for draft in Path.cwd().glob("drafts/*.eml"):
    print(f"\n{draft}\n{draft.read_text()}")
