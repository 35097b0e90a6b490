import sys
from pathlib import Path

# `python -m` puts the working folder first, where a user's agent.py or media/ would shadow ours.
if Path(sys.path[0]) == Path.cwd():
    sys.path.append(sys.path.pop(0))

from midrun.cli import main

main()
