"""`midrun init`: a starter project."""

from pathlib import Path

from midrun.agent.models.local.weights import embedded_cost
from midrun.terminal import say

STARTER = Path(__file__).parents[1] / "starter"
FILES = {
    "midrun.toml": "midrun.toml",
    "tools.py": "tools.py.txt",
    "knowledge/faq.md": "knowledge/faq.md",
    "recordings/first.jsonl": "recordings/first.jsonl",
    "demo/index.html": "demo/index.html",
    ".gitignore": "gitignore",
}


def init(folder: Path) -> None:
    for name, source in FILES.items():
        target = folder / name
        try:
            target.parent.mkdir(exist_ok=True)
            with target.open("xb") as file:
                file.write((STARTER / source).read_bytes())
            say(f"Wrote {name}")
        except FileExistsError:
            say(f"Kept your {name}", "dim")
    say("\nNext:")
    say("  midrun replay recordings   plays a recorded burst")
    say("  midrun chat                talks to the agent in this terminal")
    say("  midrun serve               runs the console and your channels")
    say("  midrun doctor              checks the model, once you have named one in midrun.toml")
    say('\nNo key or server? Set name = "local" under [model] in midrun.toml to try a small model that runs here')
    say(f"({embedded_cost()}).")
