"""Plan a trip around a calendar, and book it once the traveller has approved."""

import os
import shutil
import tempfile
from pathlib import Path

import honed

os.chdir(shutil.copytree(Path(__file__).parent, tempfile.mkdtemp(prefix="trip-"), dirs_exist_ok=True))
agent = honed.load(honed.compile("trip.yaml").ref)

with honed.caller("traveller@example.com"):
    for request in ("Plan a trip to Lyon on 12 May 2031", "Book TR-102 on 12 May 2031 and put it in my calendar"):
        result = agent(request=request)
        print(f"\n> {request}\n{result.answer}")
    # An app would show each of these to the traveller, and wait for a click.
    for waiting in result.approvals:
        print(f"\n> (approves)\n{agent.approve(waiting.id).answer}")
print(f"\nTo see who did what: cd {Path.cwd()} && honed replay {result.run_id}")
